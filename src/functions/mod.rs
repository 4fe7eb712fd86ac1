//! The SQL functions, with a file for each or for a few that belong together: arguments in, rows out.

mod arguments;
mod check_lake;
mod claim_lake;
mod compact_lake;
mod compaction;
mod compaction_progress;
mod compaction_settings;
mod compaction_status;
mod compactor;
mod lake_storage;
mod maintain_lake;
mod merge_adjacent_files;
mod pins;
mod policies;
mod reorganize_files;
mod repair_lake;
mod replace_policies;
mod requests;
mod rewrite_data_files;
mod settings;
mod signature;
mod steps;

use crate::host::Function;

pub fn all() -> Vec<Function> {
    let mut all = vec![
        merge_adjacent_files::function("merge_adjacent_files"),
        // After `USE lake`, DuckLake's own macro hides the first name.
        merge_adjacent_files::function("compact_files"),
        rewrite_data_files::function(),
        reorganize_files::function(),
        compact_lake::function(),
        compaction_status::function(),
        compaction_progress::function(),
        compaction_settings::function(),
        maintain_lake::function(),
        check_lake::function(),
        repair_lake::function(),
        claim_lake::function(),
        lake_storage::function(),
        replace_policies::function(),
    ];
    all.extend(pins::functions());
    all.extend(policies::functions());
    all.extend(compactor::functions());
    all.extend(requests::functions());
    all.extend(steps::functions());
    all
}
