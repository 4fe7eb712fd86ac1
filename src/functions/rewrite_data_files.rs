//! `rewrite_data_files(lake [, table], …)`: writes files anew without their deleted rows.

use super::{arguments, compaction};
use crate::host::Function;
use crate::model::PolicySettings;
use crate::policy::Major;

pub fn function() -> Function {
    compaction::function("rewrite_data_files", &["delete_threshold"], |call| {
        let given = arguments::optional(call, "delete_threshold")?;
        let settings = PolicySettings { delete_threshold: given, ..compaction::sizes(call)? };
        compaction::run(call, &settings, false, |table, sizes| {
            let delete_threshold =
                given.or(table.number("rewrite_delete_threshold")).unwrap_or(Major::DEFAULT_THRESHOLD);
            Major { delete_threshold, sizes }
        })
    })
}
