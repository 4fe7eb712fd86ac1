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

pub fn row(request: Request) -> Vec<Value> {
    let Request { id, work, state, claim, takeovers, queued, ended, cleaned, totals, error, .. } = request;
    // A waiting request's claim is that of a worker which has died.
    let claim = if state == State::Initiated { None } else { claim };
    let started = claim.as_ref().map(|claim| claim.since);
    let worker = claim.map(|claim| claim.worker);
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
