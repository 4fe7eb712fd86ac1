//! `repair_lake(lake [, table], …)`: a row for each problem that it has mended, or could not.

use super::{arguments, compaction, signature};
use crate::catalog::Access;
use crate::host::{Call, Columns, Function, Type, Value};
use crate::model::{Error, OnError, Result, Settings};
use crate::upkeep::repair::{self, Repair, RepairSettings};
use crate::upkeep::{Extent, StepStatus};

const COLUMNS: Columns = &[
    ("schema_name", Type::Text),
    ("table_name", Type::Text),
    ("path", Type::Text),
    ("problem", Type::Text),
    ("status", Type::Text),
    ("reason", Type::Text),
    ("snapshot_id", Type::Int),
    ("rows_lost", Type::Int),
    ("lost_between", Type::Text),
];

pub fn function() -> Function {
    signature::on_tables("repair_lake", &[], COLUMNS, run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let compactor = compaction::open(call, Access::Write)?;
    let scope = arguments::scope(call)?;
    let extent = Extent::new(compactor.all_tables(&scope)?, scope.is_whole_lake());
    let Settings { deep, drop_unreadable, dry_run, on_error, .. } = compactor.options.of_call();
    let repairs = repair::run(&compactor, &extent, RepairSettings { deep, drop_unreadable, dry_run })?;

    let failed: Vec<&Repair> = repairs.iter().filter(|repair| repair.status == StepStatus::Failed).collect();
    if let Some(first) = failed.first().filter(|_| on_error == OnError::Raise && !dry_run) {
        let mended = repairs.iter().filter(|repair| repair.status.has_changed_the_lake()).count();
        return Err(Error::Lake(format!(
            "a repair failed: {first} ({} problem(s) remain and {mended} were mended; on_error => 'report' lists them)",
            failed.len()
        )));
    }
    Ok(repairs.into_iter().map(row).collect())
}

fn row(Repair { problem, status, reason, snapshot, loss }: Repair) -> Vec<Value> {
    vec![
        problem.schema.into(),
        problem.table.into(),
        problem.path.into(),
        problem.what.into(),
        status.name().into(),
        reason.into(),
        snapshot.map(|snapshot| snapshot.0).into(),
        loss.as_ref().map(|loss| loss.rows).into(),
        loss.map(|loss| loss.bounds).into(),
    ]
}
