//! `stop_compactor(lake)`: stops the background compactor, and waits for it.

use super::{arguments, signature, unattended};
use crate::catalog::Attachment;
use crate::host::{Call, Function, Value};
use crate::model::Result;
use crate::service::background;

pub fn function() -> Function {
    signature::on_lake("stop_compactor", &[], unattended::STATUS, run)
}

/// It does not ask the catalog database, which may be out of reach.
fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let stopped = background::stop(&Attachment::of(&call.connect()?, &arguments::lake(call)?)?, &call.cancel)?;
    let status = if stopped.is_some() { "stopped" } else { "not running" };
    Ok(vec![vec![stopped.into(), status.into()]])
}
