//! `abort_compaction(lake, id)`: withdraws a request, or stops its worker. Nothing of it commits afterwards.

use super::arguments::{self, Count};
use super::{requests, signature};
use crate::catalog::Access;
use crate::host::{Call, Function, Value};
use crate::model::{RequestId, Result, State};
use crate::service::{events, queue};

pub fn function() -> Function {
    Function { optional: &["id"], ..signature::on_lake("abort_compaction", &["id"], requests::COLUMNS, run) }
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let id = RequestId(arguments::required::<Count>(call, "id")?.0.try_into().unwrap_or(i64::MAX));
    let catalog = arguments::catalog(call, Access::Write)?;
    if !catalog.has_queue(&call.cancel)? {
        return Err(queue::unknown(id));
    }
    let aborted = catalog.change_queue(&State::ALL, &call.cancel, |queue| queue::abort(queue, id))?;
    events::changed(&catalog, std::slice::from_ref(&aborted));
    Ok(vec![requests::row(aborted)])
}
