//! `show_compactions(lake [, table])`: the queue and its history.

use super::{arguments, requests, signature};
use crate::catalog::Access;
use crate::host::{Call, Function, Value};
use crate::model::{Result, State};

pub fn function() -> Function {
    signature::on_tables("show_compactions", &[], requests::COLUMNS, run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let (scope, catalog) = (arguments::scope(call)?, arguments::catalog(call, Access::Read)?);
    // The whole lake's history includes its dropped tables.
    let tables = (!scope.is_whole_lake()).then(|| catalog.tables(&scope, &call.cancel)).transpose()?;
    if !catalog.has_queue(&call.cancel)? {
        return Ok(Vec::new());
    }
    let mut all = catalog.queue(&State::ALL, &call.cancel)?.requests;
    all.retain(|request| {
        tables.as_ref().is_none_or(|tables| tables.iter().any(|table| table.id == request.work.table))
    });
    Ok(all.into_iter().map(requests::row).collect())
}
