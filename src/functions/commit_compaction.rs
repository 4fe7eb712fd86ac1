//! `commit_compaction(lake, results, …)`: commits executed tasks, in as few snapshots as it can.

use super::arguments::{self, FromArgument};
use super::{compaction, signature};
use crate::catalog::Access;
use crate::compact::{Parcel, ResultParcel};
use crate::host::{Call, Function, Value};
use crate::model::Result;

pub fn function() -> Function {
    Function {
        required: &["lake", "results"],
        ..signature::on_lake("commit_compaction", &[], compaction::COLUMNS, run)
    }
}

impl FromArgument for Vec<ResultParcel> {
    fn from_argument(value: &Value) -> Result<Self, String> {
        let items = if let Value::List(items) = value { items } else { std::slice::from_ref(value) };
        items.iter().map(|item| ResultParcel::from_text(&String::from_argument(item)?)).collect()
    }
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let parcels: Vec<ResultParcel> = arguments::required(call, "results")?;
    let compactor = compaction::open(call, Access::Write)?;
    compaction::rows(call, compactor.commit_parcels(parcels)?, compactor.options.of_call().on_error)
}
