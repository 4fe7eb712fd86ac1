//! `request_compaction`, `abort_compaction` and `show_compactions`: the queue of unattended compaction, by hand.

use super::arguments::{self, Count};
use super::{settings, signature};
use crate::catalog::{Access, Catalog};
use crate::host::{Call, Columns, Function, Type, Value};
use crate::model::{
    Cancel, Error, Kind, PartitionFilter, Request, RequestId, Resolver, Result, Settings, State, Table, Work,
};
use crate::service::{events, queue};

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

pub fn functions() -> [Function; 3] {
    let function = signature::on_tables("request_compaction", &["type"], &[("id", Type::Int)], request);
    [
        Function { optional: &["table_name", "type"], ..function },
        Function { optional: &["id"], ..signature::on_lake("abort_compaction", &["id"], COLUMNS, abort) },
        signature::on_tables("show_compactions", &[], COLUMNS, show),
    ]
}

/// Queues a compaction, and gives its id.
fn request(call: &Call) -> Result<Vec<Vec<Value>>> {
    let kind = kind(call)?;
    let given = settings::given(call)?;
    let scope = arguments::scope(call)?;
    let catalog = arguments::catalog(call, Access::Write)?;
    let cancel = &call.cancel;
    let table = match catalog.tables(&scope, cancel)?.pop() {
        Some(table) if scope.table.is_some() => table,
        _ => return Err(Error::argument("table_name", "it must be given")),
    };
    let resolver = Resolver { arguments: given, stored: catalog.stored_policies(cancel)?, ..Resolver::default() };
    let Settings { partition, pool, .. } = resolver.of(&table);
    if let Some(filter) = &partition {
        require_files(&catalog, &table, filter, cancel)?;
    }
    let work = Work { partition, pool, ..Work::on(&table, kind) };
    catalog.prepare_queue(cancel)?;
    let request = catalog.change_queue(&State::OPEN, cancel, |queue| Ok(queue::add(queue, work.clone())))?;
    let id = request.id;
    events::changed(&catalog, &[request]);
    Ok(vec![vec![id.0.into()]])
}

fn kind(call: &Call) -> Result<Kind> {
    let Some(text) = arguments::optional::<String>(call, "type")? else { return Ok(Kind::Minor) };
    match text.trim().to_lowercase().as_str() {
        "minor" => Ok(Kind::Minor),
        "major" => Ok(Kind::Major),
        other => Err(Error::argument("type", format!("it must be 'minor' or 'major', not '{other}'"))),
    }
}

/// A mistake is refused now, since nobody may be watching when a worker meets it.
fn require_files(catalog: &Catalog, table: &Table, filter: &PartitionFilter, cancel: &Cancel) -> Result<()> {
    let no_files = format!("{table} has no files in '{filter}'");
    let selection = match catalog.select_partitions(filter, std::slice::from_ref(table), cancel) {
        Err(Error::Argument { problem, .. }) => {
            return Err(Error::argument("partition", format!("{no_files}: {problem}")));
        }
        selection => selection?,
    };
    if catalog.list(table, cancel)?.partitions.iter().any(|files| selection.matches(&files.partition)) {
        return Ok(());
    }
    Err(Error::argument("partition", format!("{no_files}; compaction_status lists the partitions")))
}

/// Withdraws a request, or stops its worker. Nothing of it commits afterwards.
fn abort(call: &Call) -> Result<Vec<Vec<Value>>> {
    let id = RequestId(arguments::required::<Count>(call, "id")?.0.try_into().unwrap_or(i64::MAX));
    let catalog = arguments::catalog(call, Access::Write)?;
    if !catalog.has_queue(&call.cancel)? {
        return Err(queue::unknown(id));
    }
    let aborted = catalog.change_queue(&State::ALL, &call.cancel, |queue| queue::abort(queue, id))?;
    events::changed(&catalog, std::slice::from_ref(&aborted));
    Ok(vec![row(aborted)])
}

/// The queue and its history.
fn show(call: &Call) -> Result<Vec<Vec<Value>>> {
    let scope = arguments::scope(call)?;
    let catalog = arguments::catalog(call, Access::Read)?;
    let tables = catalog.tables(&scope, &call.cancel)?;
    if !catalog.has_queue(&call.cancel)? {
        return Ok(Vec::new());
    }
    let mut all = catalog.queue(&State::ALL, &call.cancel)?.requests;
    // The whole lake's history includes its dropped tables.
    if !scope.is_whole_lake() {
        all.retain(|request| tables.iter().any(|table| table.id == request.work.table));
    }
    Ok(all.into_iter().map(row).collect())
}

/// One value for each of `COLUMNS`.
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
