//! `request_compaction(lake, table, …)`: queues a compaction by hand, and gives its id.

use super::{arguments, signature, unattended};
use crate::catalog::Access;
use crate::host::{Call, Function, Type, Value};
use crate::model::{Error, Kind, PartitionFilter, Result, State, Work};
use crate::service::{events, queue};

pub fn function() -> Function {
    let function =
        signature::on_tables("request_compaction", &["type", "partition", "pool"], &[("id", Type::Int)], run);
    Function { optional: &["table_name", "type"], ..function }
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let kind = match arguments::optional::<String>(call, "type")?.map(|text| text.to_lowercase()).as_deref() {
        None | Some("minor") => Kind::Minor,
        Some("major") => Kind::Major,
        Some(other) => return Err(Error::argument("type", format!("it must be 'minor' or 'major', not '{other}'"))),
    };
    let (partition, pool) = (arguments::optional::<PartitionFilter>(call, "partition")?, unattended::pool(call)?);
    let (scope, catalog, cancel) = (arguments::scope(call)?, arguments::catalog(call, Access::Write)?, &call.cancel);
    let table = catalog.tables(&scope, cancel)?.pop().filter(|_| scope.table.is_some());
    let table = table.ok_or_else(|| Error::argument("table_name", "it must be given"))?;
    if let Some(filter) = &partition
        && !catalog.list(&table, cancel)?.partitions.iter().any(|files| filter.matches(&files.partition))
    {
        let problem = format!("{table} has no files in '{filter}'; compaction_status lists the partitions");
        return Err(Error::argument("partition", problem));
    }
    let pool = pool.or(catalog.stored_policies(cancel)?.of(table.id).pool);
    let work = Work { partition, pool, ..Work::on(&table, kind) };
    catalog.prepare_queue(cancel)?;
    let request = catalog.change_queue(&State::OPEN, cancel, |queue| Ok(queue::add(queue, work.clone())))?;
    let id = request.id;
    events::changed(&catalog, &[request]);
    Ok(vec![vec![id.0.into()]])
}
