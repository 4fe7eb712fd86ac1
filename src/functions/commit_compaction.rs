//! `commit_compaction(lake, results, …)`: commits executed tasks, in one snapshot for each table and type.

use std::collections::BTreeMap;

use super::arguments::{self, FromArgument};
use super::{compaction, signature};
use crate::catalog::Access;
use crate::compact::{Compactor, Parcel, ResultParcel};
use crate::host::{Call, Function, Value};
use crate::model::Result;

pub fn function() -> Function {
    let named = ["keep_imported_files", "on_error"];
    Function {
        required: &["lake", "results"],
        ..signature::on_lake("commit_compaction", &named, compaction::COLUMNS, run)
    }
}

impl FromArgument for Vec<ResultParcel> {
    fn from_argument(value: &Value) -> Result<Self, String> {
        let items = if let Value::List(items) = value { items } else { std::slice::from_ref(value) };
        items.iter().map(|item| ResultParcel::from_text(&String::from_argument(item)?)).collect()
    }
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let (parcels, raises) = (arguments::required::<Vec<ResultParcel>>(call, "results")?, compaction::raises(call)?);
    let catalog = arguments::catalog(call, Access::Write)?;
    let compactor = Compactor::new(catalog, compaction::options(call)?, call.cancel.clone())?;
    // All are checked before any is committed.
    let mut batches = BTreeMap::new();
    for parcel in parcels {
        let table = &parcel.task.definition.table;
        let batch: &mut Vec<_> = batches.entry((table.id, parcel.origin.clone())).or_default();
        if batch.is_empty() {
            compactor.check_origin(&parcel.origin, table)?;
        }
        batch.push(compactor.unseal(parcel)?);
    }
    let outcomes = batches.into_values().flat_map(|batch| compactor.commit(batch)).map(|done| done.0).collect();
    call.cancel.check()?;
    compaction::rows(call, outcomes, raises)
}
