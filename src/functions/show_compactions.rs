//! `show_compactions(lake)`: the queue and its history.

use super::{arguments, requests};
use crate::catalog::Access;
use crate::host::{Call, Function, Value};
use crate::model::{Result, State};

pub fn function() -> Function {
    let named = arguments::LAKE.into();
    Function { name: "show_compactions", required: &["lake"], optional: None, named, columns: requests::COLUMNS, run }
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let catalog = arguments::catalog(call, Access::Read)?;
    if !catalog.has_queue(&call.cancel)? {
        return Ok(Vec::new());
    }
    Ok(catalog.queue(&State::ALL, &call.cancel)?.requests.into_iter().map(requests::row).collect())
}
