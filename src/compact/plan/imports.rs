//! Keeps imported files out of major compactions. Those leave their inputs in history, and DuckLake's expiry then
//! schedules them for deletion whoever owns them. So a merge first puts a copy in each one's place.

use super::partition::PartitionPlan;
use crate::model::{Group, Kind};

const COPY: &str = "keep_imported_files: a copy takes its place before a major compaction";
const CANNOT_BE_COPIED: &str = "it is imported and no merge may take it, so keep_imported_files cannot be honoured";
const WAITS: &str = "its major compaction waits for copies of the imported files beside it";

/// Says whether a major compaction has been put off until the copies are made.
pub fn copy_first(partition: &mut PartitionPlan) -> bool {
    let PartitionPlan { files, candidates, plan, .. } = partition;
    let is_imported = |file: usize| files[file].mapping.is_some();
    let must_wait = |group: &mut Group| group.kind == Kind::Major && group.files.iter().any(|&file| is_imported(file));
    let put_off: Vec<Group> = plan.groups.extract_if(.., must_wait).collect();
    let mut copies_any = false;
    for group in put_off {
        for file in group.files {
            if !is_imported(file) {
                plan.leave([file], WAITS);
            } else if candidates[file].pinned {
                plan.leave([file], CANNOT_BE_COPIED);
            } else {
                plan.groups.push(Group::new(Kind::Minor, vec![file], group.target, COPY));
                copies_any = true;
            }
        }
    }
    copies_any
}
