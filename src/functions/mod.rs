//! The SQL functions, one to a file: arguments in, rows out.

mod abort_compaction;
mod arguments;
mod check_lake;
mod commit_compaction;
mod compact_lake;
mod compaction;
mod compaction_policies;
mod compaction_progress;
mod compaction_status;
mod execute_compaction;
mod lake_storage;
mod maintain_lake;
mod merge_adjacent_files;
mod plan_compaction;
mod reorganize_files;
mod request_compaction;
mod requests;
mod rewrite_data_files;
mod run_compactor;
mod set_compaction_policy;
mod settings;
mod show_compactions;
mod signature;
mod start_compactor;
mod stop_compactor;
mod unattended;

use crate::host::Function;

pub fn all() -> Vec<Function> {
    vec![
        merge_adjacent_files::function("merge_adjacent_files"),
        // After `USE lake`, DuckLake's own macro hides the first name.
        merge_adjacent_files::function("compact_files"),
        rewrite_data_files::function(),
        reorganize_files::function(),
        compact_lake::function(),
        compaction_status::function(),
        compaction_progress::function(),
        set_compaction_policy::function(),
        compaction_policies::function(),
        request_compaction::function(),
        abort_compaction::function(),
        show_compactions::function(),
        run_compactor::function(),
        start_compactor::function(),
        stop_compactor::function(),
        plan_compaction::function(),
        execute_compaction::function(),
        commit_compaction::function(),
        maintain_lake::function(),
        check_lake::function(),
        lake_storage::function(),
    ]
}
