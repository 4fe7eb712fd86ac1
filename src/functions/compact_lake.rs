//! `compact_lake(lake [, table], …)`: does whatever each table's policy finds due.

use super::compaction::{self, CompactionArguments};
use super::{arguments, settings};
use crate::compact::{Compactor, Subject, policy_of};
use crate::host::{Call, Function, Value};
use crate::model::{Error, PolicySettings, Result};
use crate::policy::OlderThan;

pub fn function() -> Function {
    compaction::function("compact_lake", &own_arguments(), run)
}

/// Its named arguments, beside those that `compaction::function` adds.
pub fn own_arguments() -> Vec<&'static str> {
    [&settings::POLICY[..], &compaction::BUDGET, &["partition", "older_than"]].concat()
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
    let given = settings::policy(call)?;
    given.validate()?;
    let cutoff = arguments::moment(call, "older_than")?;
    let stored = compactor.catalog.stored_policies(&call.cancel)?;
    let mut subjects = Vec::new();
    for table in compactor.tables(&arguments::scope(call)?)? {
        let chosen = policy_of(&table, &given.clone().over(&stored.of(table.id)))?;
        let given_for_that_policy = PolicySettings { policy: Some(chosen.name), ..given.clone() };
        if let Err(error) = given_for_that_policy.validate() {
            return Err(Error::Lake(format!("{error}; that is the stored policy of {table}")));
        }
        let mut policy = chosen.policy;
        if let Some(cutoff) = cutoff {
            policy = Box::new(OlderThan { policy, cutoff });
        }
        subjects.push(Subject { table, policy, fewest_inputs: chosen.sizes.fewest_inputs() });
    }
    Ok(subjects)
}
