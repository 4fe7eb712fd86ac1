//! `merge_adjacent_files(lake [, table], …)`: packs small files, with their deletes, into fewer.

use super::compaction;
use crate::host::Function;

pub fn function(name: &'static str) -> Function {
    compaction::function(name, &[], |call| compaction::run(call, &compaction::sizes(call)?, true, |_, sizes| sizes))
}
