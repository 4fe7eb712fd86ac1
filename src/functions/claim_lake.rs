//! `claim_lake(lake)`: makes this catalog the one that may remove files from its data path.

use super::{arguments, signature};
use crate::catalog::{Access, Takeover};
use crate::host::{Call, Columns, Function, Type, Value};
use crate::model::Result;

const COLUMNS: Columns = &[("data_path", Type::Text), ("owner", Type::Text), ("previous_owner", Type::Text)];

pub fn function() -> Function {
    signature::on_lake("claim_lake", &[], COLUMNS, run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let catalog = arguments::catalog(call, Access::Write)?;
    let Takeover { owner, previous_owner } = catalog.claim_data_path(&call.cancel)?;
    Ok(vec![vec![catalog.lake.data_path.as_str().into(), owner.into(), previous_owner.into()]])
}
