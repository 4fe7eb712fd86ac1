//! `merge_adjacent_files(lake [, table], …)`: packs small files, with their deletes, into fewer.

use super::compaction;
use crate::catalog::Access;
use crate::host::{Call, Function, Value};
use crate::model::Result;

pub fn function(name: &'static str) -> Function {
    compaction::function(name, run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let compactor = compaction::open(call, Access::Write)?;
    let settings = compactor.options.of_call();
    let subjects = compaction::subjects_by_size(call, &compactor, |chosen| chosen.sizes)?;
    let mut merge = compaction::of(&subjects, &settings);
    merge.selection.newer_than = settings.newer_than;
    merge.selection.older_than = settings.older_than;
    merge.settle = true;
    compaction::rows(call, compactor.run(&merge)?, settings.on_error)
}
