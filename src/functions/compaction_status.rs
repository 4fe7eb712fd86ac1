//! `compaction_status(lake [, table])`: the health of each partition, and what is due there.

use super::{arguments, compaction, signature};
use crate::catalog::Access;
use crate::compact::{Compactor, Health, SIZE_CLASSES};
use crate::host::{Call, Columns, Function, Type, Value};
use crate::model::{Kind, PolicyName, Result, Table};
use crate::service::policies;

const CLASS: [(&str, Type); 4] =
    [("min_file_size", Type::Int), ("max_file_size", Type::Int), ("files", Type::Int), ("bytes", Type::Int)];

const COLUMNS: Columns = &[
    ("schema_name", Type::Text),
    ("table_name", Type::Text),
    ("partition", Type::Text),
    ("policy", Type::Text),
    ("files", Type::Int),
    ("bytes", Type::Int),
    ("small_files", Type::Int),
    ("size_histogram", Type::List(&Type::Struct(&CLASS))),
    ("deleted_share", Type::Float),
    ("ingestion_rate", Type::Float),
    ("last_write", Type::Time),
    ("due", Type::Text),
    ("files_due", Type::Int),
    ("bytes_due", Type::Int),
    ("reason", Type::Text),
];

pub fn function() -> Function {
    signature::on_tables("compaction_status", &[], COLUMNS, run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let (scope, options) = (arguments::scope(call)?, compaction::options(call)?);
    let compactor = Compactor::new(arguments::catalog(call, Access::Read)?, options, call.cancel.clone())?;
    let stored = compactor.catalog.stored_policies(&call.cancel)?;
    let mut rows = Vec::new();
    for table in compactor.all_tables(&scope)? {
        let settings = stored.of(table.id);
        let policy = policies::due(&table, &settings, None)?;
        for mut health in compactor.health(&table, &policy)? {
            if health.due.is_some() && (settings.enabled == Some(false) || table.flag("auto_compact") == Some(false)) {
                health.reason = format!("{}; but unattended compaction is off for this table", health.reason).into();
            }
            rows.push(row(&table, policy.chosen.name, health));
        }
    }
    Ok(rows)
}

fn row(table: &Table, policy: PolicyName, health: Health) -> Vec<Value> {
    let classes = health.histogram.iter().enumerate().map(|(class, tally)| {
        let values =
            [Some(SIZE_CLASSES[class]), SIZE_CLASSES.get(class + 1).copied(), Some(tally.files), Some(tally.bytes)];
        Value::Struct(CLASS.iter().zip(values).map(|(field, value)| (field.0.into(), value.into())).collect())
    });
    vec![
        table.schema.as_str().into(),
        table.name.as_str().into(),
        health.partition.label().into(),
        policy.name().into(),
        health.all.files.into(),
        health.all.bytes.into(),
        health.small_files.into(),
        Value::List(classes.collect()),
        health.deleted_share.into(),
        health.bytes_per_second.into(),
        health.last_write.into(),
        health.due.map(Kind::name).into(),
        health.work.files.into(),
        health.work.bytes.into(),
        (*health.reason).into(),
    ]
}
