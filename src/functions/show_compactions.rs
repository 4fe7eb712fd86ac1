//! `show_compactions(lake [, table])`: the queue and its history.

use super::{arguments, requests, signature};
use crate::catalog::Access;
use crate::host::{Call, Function, Value};
use crate::model::{Result, State};

pub fn function() -> Function {
    signature::on_tables("show_compactions", &[], requests::COLUMNS, run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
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
    Ok(all.into_iter().map(requests::row).collect())
}
