//! `plan_compaction(lake [, table], …)`: what `compact_lake` would do, as tasks that can be executed elsewhere.

use super::{compact_lake, compaction, signature};
use crate::catalog::Access;
use crate::compact::Parcel;
use crate::host::{Call, Columns, Function, Type, Value};
use crate::model::{Kind, Outcome, Result, Status};

const COLUMNS: Columns = &[
    ("schema_name", Type::Text),
    ("table_name", Type::Text),
    ("partition", Type::Text),
    ("type", Type::Text),
    ("status", Type::Text),
    ("reason", Type::Text),
    ("files_processed", Type::Int),
    ("bytes_read", Type::Int),
    ("task", Type::Text),
];

pub fn function() -> Function {
    signature::on_tables("plan_compaction", &[], COLUMNS, run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let compactor = compaction::open(call, Access::Read)?;
    let subjects = compact_lake::subjects(call, &compactor, |settings| settings)?;
    let agenda = compactor.choose_tasks(&compaction::of(&subjects, &compactor.options.of_call()))?;
    let mut rows = Vec::new();
    for parcel in compactor.parcels_of(agenda.tasks)? {
        let task = &parcel.task;
        let outcome = Outcome::of_task(task, Status::Planned, &task.reason);
        rows.push(row(outcome, Some(task.kind()), Some(parcel.to_text()?)));
    }
    for outcome in agenda.left {
        rows.push(row(outcome, None, None));
    }
    Ok(rows)
}

fn row(outcome: Outcome, kind: Option<Kind>, task: Option<String>) -> Vec<Value> {
    vec![
        outcome.schema.into(),
        outcome.table.into(),
        outcome.partition.into(),
        kind.map(Kind::name).into(),
        outcome.status.name().into(),
        outcome.reason.into(),
        outcome.files_processed.into(),
        outcome.bytes_read.into(),
        task.into(),
    ]
}
