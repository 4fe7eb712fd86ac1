//! `rewrite_data_files(lake [, table], …)`: writes files anew without their deleted rows.

use super::arguments;
use super::compaction::{self, CompactionArguments};
use crate::host::{Call, Function, Value};
use crate::model::{PolicySettings, Result};
use crate::policy::Major;

pub fn function() -> Function {
    compaction::function(
        "rewrite_data_files",
        &[&compaction::BUDGET[..], &["partition", "delete_threshold"]].concat(),
        run,
    )
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let delete_threshold = arguments::optional(call, "delete_threshold")?;
    let settings = PolicySettings { delete_threshold, ..compaction::sizes(call)? };
    compaction::check_sizes(&settings)?;
    let given = CompactionArguments::read(call)?;
    let compactor = given.open(call)?;
    let subjects = compaction::subjects_by_size(call, &compactor, &settings, |table, sizes| {
        let delete_threshold = delete_threshold.or(table.number("rewrite_delete_threshold"));
        Major { delete_threshold: delete_threshold.unwrap_or(Major::DEFAULT_THRESHOLD), sizes }
    })?;
    let outcomes = compactor.run(&given.compaction(&subjects))?;
    compaction::rows(call, outcomes, given.raises)
}
