//! `rewrite_data_files(lake [, table], …)`: writes files anew without their deleted rows.

use super::compaction;
use crate::catalog::Access;
use crate::host::{Call, Function, Value};
use crate::model::Result;

pub fn function() -> Function {
    compaction::function("rewrite_data_files", run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let compactor = compaction::open(call, Access::Write)?;
    let subjects = compaction::subjects_by_size(call, &compactor, |chosen| chosen.major)?;
    compaction::run(call, &compactor, &subjects)
}
