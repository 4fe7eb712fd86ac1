//! `merge_adjacent_files(lake [, table], …)`: packs small files, with their deletes, into fewer.

use super::arguments;
use super::compaction::{self, CompactionArguments};
use crate::compact::Compaction;
use crate::host::{Call, Function, Value};
use crate::model::{Error, Result};

pub fn function(name: &'static str) -> Function {
    compaction::function(name, &[&compaction::BUDGET[..], &["partition", "newer_than", "older_than"]].concat(), run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let settings = compaction::sizes(call)?;
    compaction::check_sizes(&settings)?;
    let mut given = CompactionArguments::read(call)?;
    given.selection.newer_than = arguments::moment(call, "newer_than")?;
    given.selection.older_than = arguments::moment(call, "older_than")?;
    if let (Some(earliest), Some(limit)) = (given.selection.newer_than, given.selection.older_than)
        && earliest > limit
    {
        return Err(Error::argument("newer_than", "it is later than older_than, so no file lies between them"));
    }
    let compactor = given.open(call)?;
    let subjects = compaction::subjects_by_size(call, &compactor, &settings, |_, sizes| sizes)?;
    let outcomes = compactor.run(&Compaction { settle: true, ..given.compaction(&subjects) })?;
    compaction::rows(call, outcomes, given.raises)
}
