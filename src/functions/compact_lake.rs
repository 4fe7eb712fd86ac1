//! `compact_lake(lake [, table], …)`: does whatever each table's policy finds due.

use std::cell::Cell;
use std::time::Duration;

use super::{arguments, compaction, settings};
use crate::catalog::Access;
use crate::compact::{Budget, Compactor, Subject, Sweep, policy_of};
use crate::host::{Call, Function, Value};
use crate::model::{DataFile, Error, Partition, PartitionFilter, PolicySettings, Result};
use crate::policy::OlderThan;

const BOUNDS: [&str; 5] = ["max_bytes", "max_duration", "max_bytes_per_second", "partition", "older_than"];

pub fn function() -> Function {
    compaction::function("compact_lake", &[settings::POLICY, BOUNDS].concat(), run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let (dry_run, raises) = (arguments::flag(call, "dry_run")?, compaction::raises(call)?);
    let outcomes = with_sweep(call, if dry_run { Access::Read } else { Access::Write }, Compactor::sweep)?;
    compaction::rows(call, outcomes, raises)
}

/// Gives `act` the tables, the policies and the bounds that the call's arguments describe.
pub fn with_sweep<T>(call: &Call, access: Access, act: impl FnOnce(Compactor, &Sweep) -> Result<T>) -> Result<T> {
    let given = settings::policy(call)?;
    given.validate()?;
    let (budget, cutoff) = (budget(call)?, arguments::moment(call, "older_than")?);
    let filter: Option<PartitionFilter> = arguments::optional(call, "partition")?;
    let dry_run = arguments::flag(call, "dry_run")?;
    let (most_files, options) = (arguments::count(call, "max_compacted_files")?, compaction::options(call)?);
    let compactor = Compactor::new(arguments::catalog(call, access)?, options, call.cancel.clone())?;

    let stored = compactor.catalog.stored_policies(&call.cancel)?;
    let mut tables = Vec::new();
    for table in compactor.tables(&arguments::scope(call)?)? {
        let chosen = policy_of(&table, &given.clone().over(&stored.of(table.id)))?;
        let applies = PolicySettings { policy: Some(chosen.name), ..given.clone() }.validate();
        applies.map_err(|error| Error::Lake(format!("{error}; that is the stored policy of {table}")))?;
        let mut policy = chosen.policy;
        if let Some(cutoff) = cutoff {
            policy = Box::new(OlderThan { policy, cutoff });
        }
        tables.push(Subject { table, policy, fewest_inputs: chosen.sizes.fewest_inputs() });
    }

    // A value may well have no files yet, but keys that no file has are a mistake.
    let keys_found = Cell::new(None);
    let admit = |partition: &Partition, _: &DataFile| {
        filter.as_ref().is_none_or(|filter| {
            keys_found.set(Some(keys_found.get() == Some(true) || filter.applies_to(partition)));
            filter.matches(partition)
        })
    };
    let result = act(compactor, &Sweep { tables: &tables, admit: &admit, budget, dry_run, most_files })?;
    if let (Some(filter), Some(false)) = (&filter, keys_found.get()) {
        let problem =
            format!("no table here is partitioned by the keys of '{filter}'; compaction_status lists the partitions");
        return Err(Error::argument("partition", problem));
    }
    Ok(result)
}

fn budget(call: &Call) -> Result<Budget> {
    let budget = Budget {
        max_bytes: arguments::size(call, "max_bytes")?,
        max_duration: arguments::span(call, "max_duration")?,
        max_bytes_per_second: arguments::size(call, "max_bytes_per_second")?,
    };
    let zeros = [
        ("max_bytes", budget.max_bytes == Some(0)),
        ("max_duration", budget.max_duration == Some(Duration::ZERO)),
        ("max_bytes_per_second", budget.max_bytes_per_second == Some(0)),
    ];
    match zeros.into_iter().find(|&(_, zero)| zero) {
        Some((name, _)) => Err(Error::argument(name, "must be more than zero")),
        None => Ok(budget),
    }
}
