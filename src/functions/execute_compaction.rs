//! `execute_compaction(task, …)`: writes the files of one planned task, and commits nothing.

use std::sync::Arc;

use super::arguments::{self, FromArgument};
use super::compaction;
use crate::catalog::Access;
use crate::compact::{Compactor, Parcel, TaskParcel};
use crate::host::{Call, Function, Type, Value};
use crate::model::{Error, Result};
use crate::rewrite::Rewriter;

pub fn function() -> Function {
    Function {
        name: "execute_compaction",
        required: &["task"],
        optional: &[],
        named: [&arguments::LAKE[..], &["lake", "verify", "threads", "memory_limit"]].concat(),
        columns: &[("result", Type::Text)],
        run,
    }
}

impl FromArgument for TaskParcel {
    fn from_argument(value: &Value) -> Result<Self, String> {
        Self::from_text(&String::from_argument(value)?)
    }
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let (mut parcel, options) = (arguments::required::<TaskParcel>(call, "task")?, compaction::options(call)?);
    let (table, verify) = (parcel.task.definition.table.clone(), options.verify);
    let result = if call.argument("lake").is_some() {
        let compactor = Compactor::new(arguments::catalog(call, Access::Read)?, options, call.cancel.clone())?;
        compactor.check_origin(&parcel.origin, &table)?;
        if table.is_encrypted() {
            compactor.fetch_keys(&mut parcel.task)?;
        }
        Arc::make_mut(&mut parcel.task.definition).lake.clone_from(&compactor.catalog.lake.name);
        parcel.execute(&compactor.rewriter, verify)
    } else if table.is_encrypted() {
        let problem = format!("{table} is encrypted, and its keys are in the catalog: attach the lake and name it");
        Err(Error::argument("lake", problem))
    } else {
        parcel.execute(&Rewriter::new(&call.connect()?, options.limits, call.cancel.clone())?, verify)
    };
    Ok(vec![vec![result?.to_text()?.into()]])
}
