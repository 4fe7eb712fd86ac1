//! `compact_lake(lake [, table], …)`: does whatever each table's policy finds due.

use super::{arguments, compaction};
use crate::catalog::Access;
use crate::compact::{Compactor, Subject, subject_of};
use crate::host::{Call, Function, Value};
use crate::model::{Error, Result, Settings, Stated};
use crate::policy::OlderThan;

pub fn function() -> Function {
    compaction::function("compact_lake", run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let compactor = compaction::open(call, Access::Write)?;
    compaction::run(call, &compactor, &subjects(call, &compactor, |settings| settings)?)
}

/// The call's tables, each with the policy that `adjust` makes of its settings.
pub fn subjects(call: &Call, compactor: &Compactor, adjust: fn(Settings) -> Settings) -> Result<Vec<Subject>> {
    let resolver = &compactor.options.resolver;
    let mut subjects = Vec::new();
    for table in compactor.tables(&arguments::scope(call)?)? {
        let settings = adjust(resolver.of(&table));
        if let Err(error) = (Stated { policy: Some(settings.policy), ..resolver.arguments.clone() }).validate() {
            return Err(Error::Lake(format!("{error}; that is the stored policy of {table}")));
        }
        let mut subject = subject_of(table, &settings)?;
        if let Some(cutoff) = settings.older_than {
            subject.policy = Box::new(OlderThan { policy: subject.policy, cutoff });
        }
        subjects.push(subject);
    }
    Ok(subjects)
}
