//! `run_compactor(lake, …)`: one pass of initiator, workers and cleaner, or as many as fit in `run_for`.

use super::{arguments, requests, signature, unattended};
use crate::catalog::Access;
use crate::host::{Call, Function, Value};
use crate::model::{Result, State};

pub fn function() -> Function {
    signature::on_lake("run_compactor", &unattended::named(&["run_for"]), requests::COLUMNS, run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let (span, service) = (unattended::period(call, "run_for")?, unattended::service(call)?);
    let taken = match span {
        None => service.pass(&call.cancel)?,
        Some(span) => service.serve(span, &call.cancel)?,
    };
    let all = arguments::catalog(call, Access::Read)?.queue(&State::ALL, &call.cancel)?.requests;
    Ok(all.into_iter().filter(|request| taken.contains(&request.id)).map(requests::row).collect())
}
