//! `request_compaction(lake, table, …)`: queues a compaction by hand, and gives its id.

use super::{arguments, settings, signature};
use crate::catalog::{Access, Catalog};
use crate::host::{Call, Function, Type, Value};
use crate::model::{Cancel, Error, Kind, PartitionFilter, Resolver, Result, Settings, State, Table, Work};
use crate::service::{events, queue};

pub fn function() -> Function {
    let function = signature::on_tables("request_compaction", &["type"], &[("id", Type::Int)], run);
    Function { optional: &["table_name", "type"], ..function }
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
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
