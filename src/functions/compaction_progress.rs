//! `compaction_progress()`: how far the calls on this database's other connections have got.

use crate::host::{Columns, Function, Running, Type, Value};

const COLUMNS: Columns = &[
    ("connection_id", Type::Int),
    ("function", Type::Text),
    ("schema_name", Type::Text),
    ("table_name", Type::Text),
    ("rows_done", Type::Int),
    ("rows_planned", Type::Int),
    ("bytes_written", Type::Int),
    ("duration", Type::Interval),
];

pub fn function() -> Function {
    Function {
        name: "compaction_progress",
        required: &[],
        optional: &[],
        named: Vec::new(),
        columns: COLUMNS,
        run: |call| Ok(call.others().iter().map(|other| row(other)).collect()),
    }
}

fn row(call: &Running) -> Vec<Value> {
    let count = call.progress.count();
    let (schema, table) = count.table.unzip();
    vec![
        call.connection.into(),
        call.function.into(),
        schema.into(),
        table.into(),
        count.rows_done.into(),
        count.rows_planned.into(),
        count.bytes_written.into(),
        call.started.elapsed().into(),
    ]
}
