//! The SQL functions, one to a file: arguments in, rows out.

mod arguments;
mod compact_lake;
mod compaction;
mod compaction_policies;
mod compaction_progress;
mod compaction_status;
mod merge_adjacent_files;
mod rewrite_data_files;
mod set_compaction_policy;
mod settings;

use crate::host::Function;

pub fn all() -> Vec<Function> {
    vec![
        merge_adjacent_files::function("merge_adjacent_files"),
        // After `USE lake`, DuckLake's own macro hides the first name.
        merge_adjacent_files::function("compact_files"),
        rewrite_data_files::function(),
        compact_lake::function(),
        compaction_status::function(),
        compaction_progress::function(),
        set_compaction_policy::function(),
        compaction_policies::function(),
    ]
}
