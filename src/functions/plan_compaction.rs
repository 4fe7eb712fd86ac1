//! `plan_compaction(lake [, table], …)`: what `compact_lake` would do, as tasks that can be executed elsewhere.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::{compact_lake, compaction, settings, signature};
use crate::catalog::Access;
use crate::compact::{Parcel, TaskParcel};
use crate::host::{Call, Columns, Function, Type, Value};
use crate::model::{Kind, Outcome, Result, Status};

const BOUNDS: [&str; 5] = ["max_compacted_files", "max_bytes", "partition", "older_than", "keep_imported_files"];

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
    signature::on_tables(
        "plan_compaction",
        &[&compaction::SIZES[..], &settings::POLICY, &BOUNDS].concat(),
        COLUMNS,
        run,
    )
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    compact_lake::with_sweep(call, Access::Read, |compactor, sweep| {
        let (mut rows, mut left, mut origins) = (Vec::new(), Vec::new(), BTreeMap::new());
        for task in compactor.choose(sweep, sweep.tables.iter(), None, &mut left)? {
            let table = &task.definition.table;
            let origin = match origins.entry(table.id) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(compactor.origin(table)?),
            };
            let outcome = Outcome {
                files_processed: task.inputs.len() as u64,
                bytes_read: task.input_bytes(),
                ..Outcome::new(table, &task.partition, Status::Planned, &task.reason)
            };
            rows.push(row(outcome, Some(task.kind()), Some(TaskParcel { origin: origin.clone(), task }.to_text()?)));
        }
        rows.extend(left.into_iter().map(|outcome| row(outcome, None, None)));
        Ok(rows)
    })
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
