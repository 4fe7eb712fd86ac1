//! `compact_lake(lake [, table], …)`: does whatever each table's policy finds due.

use super::compaction::{self, CompactionArguments};
use super::{arguments, settings};
use crate::compact::{Compactor, Subject, subject_of};
use crate::host::{Call, Function, Value};
use crate::model::{Error, PolicySettings, Result, Table};
use crate::policy::OlderThan;

pub fn function() -> Function {
    compaction::function("compact_lake", &own_arguments(), run)
}

/// Its named arguments, beside those that `compaction::function` adds.
pub fn own_arguments() -> Vec<&'static str> {
    [&settings::POLICY[..], &settings::LAYOUT, &compaction::BUDGET, &["partition", "older_than"]].concat()
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let given = CompactionArguments::read(call)?;
    let compactor = given.open(call)?;
    let subjects = subjects(call, &compactor)?;
    let outcomes = compactor.run(&given.compaction(&subjects))?;
    compaction::rows(call, outcomes, given.raises)
}

/// The call's tables, each with the policy that the arguments describe over its stored one.
pub fn subjects(call: &Call, compactor: &Compactor) -> Result<Vec<Subject>> {
    subjects_with(call, compactor, |_, settings| settings)
}

/// As `subjects`, with `adjust` applied to the settings that are in force for each table.
pub fn subjects_with(
    call: &Call,
    compactor: &Compactor,
    adjust: impl Fn(&Table, PolicySettings) -> PolicySettings,
) -> Result<Vec<Subject>> {
    let given = settings::policy(call)?;
    given.validate()?;
    let cutoff = arguments::moment(call, "older_than")?;
    let stored = compactor.catalog.stored_policies(&call.cancel)?;
    let mut subjects = Vec::new();
    for table in compactor.tables(&arguments::scope(call)?)? {
        let settings = adjust(&table, given.clone().over(&stored.of(table.id)));
        let given_for_that_policy = PolicySettings { policy: settings.policy, ..given.clone() };
        let name = table.to_string();
        let mut subject = subject_of(table, &settings)?;
        if let Err(error) = given_for_that_policy.validate() {
            return Err(Error::Lake(format!("{error}; that is the stored policy of {name}")));
        }
        if let Some(cutoff) = cutoff {
            subject.policy = Box::new(OlderThan { policy: subject.policy, cutoff });
        }
        subjects.push(subject);
    }
    Ok(subjects)
}
