//! The row that shows a request.

use crate::host::{Columns, Type, Value};
use crate::model::{Request, State};

pub const COLUMNS: Columns = &[
    ("id", Type::Int),
    ("schema_name", Type::Text),
    ("table_name", Type::Text),
    ("partition", Type::Text),
    ("type", Type::Text),
    ("state", Type::Text),
    ("worker", Type::Text),
    ("pool", Type::Text),
    ("reason", Type::Text),
    ("queued_at", Type::Time),
    ("started_at", Type::Time),
    ("ended_at", Type::Time),
    ("cleaned_at", Type::Time),
    ("takeovers", Type::Int),
    ("files_processed", Type::Int),
    ("files_created", Type::Int),
    ("bytes_read", Type::Int),
    ("bytes_written", Type::Int),
    ("error", Type::Text),
];

pub fn row(
    Request { id, work, state, claim, takeovers, queued, ended, cleaned, totals, error, .. }: Request,
) -> Vec<Value> {
    let (worker, started) =
        claim.filter(|_| state != State::Initiated).map(|claim| (claim.worker, claim.since)).unzip();
    vec![
        id.0.into(),
        work.schema.into(),
        work.name.into(),
        work.partition.map(|partition| partition.to_string()).into(),
        work.kind.name().into(),
        state.name().into(),
        worker.into(),
        work.pool.into(),
        work.due.unwrap_or_else(|| "requested by hand".into()).into(),
        queued.into(),
        started.into(),
        ended.into(),
        cleaned.into(),
        takeovers.into(),
        totals.files_in.into(),
        totals.files_out.into(),
        totals.bytes_in.into(),
        totals.bytes_out.into(),
        error.into(),
    ]
}
