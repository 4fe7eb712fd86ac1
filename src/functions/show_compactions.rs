//! `show_compactions(lake)`: the queue and its history.

use super::{arguments, requests, signature};
use crate::catalog::Access;
use crate::host::{Call, Function, Value};
use crate::model::{Result, State};

pub fn function() -> Function {
    signature::on_lake("show_compactions", &[], requests::COLUMNS, run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let catalog = arguments::catalog(call, Access::Read)?;
    if !catalog.has_queue(&call.cancel)? {
        return Ok(Vec::new());
    }
    Ok(catalog.queue(&State::ALL, &call.cancel)?.requests.into_iter().map(requests::row).collect())
}
