//! `execute_compaction(task, …)`: writes the files of one planned task, and commits nothing.

use super::arguments::{self, FromArgument};
use super::{compaction, settings, signature};
use crate::catalog::Access;
use crate::compact::{Parcel, TaskParcel, execute_parcel};
use crate::host::{Call, Function, Type, Value};
use crate::model::{Error, Result};
use crate::rewrite::Rewriter;

pub fn function() -> Function {
    let function = signature::on_lake("execute_compaction", &["lake"], &[("result", Type::Text)], run);
    Function { required: &["task"], ..function }
}

impl FromArgument for TaskParcel {
    fn from_argument(value: &Value) -> Result<Self, String> {
        Self::from_text(&String::from_argument(value)?)
    }
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let parcel: TaskParcel = arguments::required(call, "task")?;
    let table = parcel.task.table();
    let result = if call.argument("lake").is_some() {
        compaction::open(call, Access::Read)?.execute_parcel(parcel)?
    } else if table.is_encrypted() {
        let problem = format!("{table} is encrypted, and its keys are in the catalog: attach the lake and name it");
        return Err(Error::argument("lake", problem));
    } else {
        let options = compaction::options(call, settings::given(call)?)?;
        let rewriter = Rewriter::new(&call.connect()?, options.limits, call.cancel.clone())?;
        execute_parcel(parcel, &rewriter, &options)?
    };
    Ok(vec![vec![result.to_text()?.into()]])
}
