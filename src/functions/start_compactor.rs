//! `start_compactor(lake, …)`: runs initiator, workers and cleaner in the background.

use super::{signature, unattended};
use crate::host::{Call, Function, Value};
use crate::model::Result;
use crate::service::background;

pub fn function() -> Function {
    signature::on_lake("start_compactor", &unattended::named(&[]), unattended::STATUS, run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let member = unattended::member(call)?;
    let row = vec![member.name.as_str().into(), "started".into()];
    background::start(member)?;
    Ok(vec![row])
}
