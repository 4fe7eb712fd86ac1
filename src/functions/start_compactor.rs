//! `start_compactor(lake, …)`: runs initiator, workers and cleaner in the background.

use super::{arguments, signature, unattended};
use crate::catalog::Access;
use crate::host::{Call, Function, Value};
use crate::model::Result;
use crate::service::{Member, background};

pub fn function() -> Function {
    signature::on_lake("start_compactor", &unattended::named(&[]), unattended::STATUS, run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let settings = unattended::settings(call)?;
    let catalog = arguments::catalog(call, Access::Write)?;
    let member = Member::join(&catalog, arguments::lake(call)?, settings, &call.cancel)?;
    let row = vec![member.name.as_str().into(), "started".into()];
    background::start(member)?;
    Ok(vec![row])
}
