//! `start_compactor(lake, …)`: runs initiator, workers and cleaner in the background.

use super::{signature, unattended};
use crate::host::{Call, Function, Value};
use crate::model::Result;
use crate::service::background;

pub fn function() -> Function {
    signature::on_lake("start_compactor", &unattended::named(&[]), unattended::STATUS, run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let service = unattended::service(call)?;
    let row = vec![service.name.as_str().into(), "started".into()];
    background::start(service, &call.cancel).map(|()| vec![row])
}
