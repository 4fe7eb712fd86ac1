//! Keeps imported files out of major compactions. Those leave their inputs in history, and DuckLake's expiry then
//! schedules them for deletion whoever owns them. So a merge first puts a copy in each one's place.

use crate::model::{Candidate, DataFile, Group, Kind, Plan};

/// Says whether a major compaction has been put off until the copies are made.
pub fn copy_first(plan: &mut Plan, files: &[DataFile], candidates: &[Candidate]) -> bool {
    let imported = |file: &usize| files[*file].mapping.is_some();
    let mut copies = Vec::new();
    let put_off = |group: &mut Group| group.kind == Kind::Major && group.files.iter().any(imported);
    for group in plan.groups.extract_if(.., put_off).collect::<Vec<_>>() {
        let (theirs, ours): (Vec<_>, Vec<_>) = group.files.into_iter().partition(imported);
        let (pinned, free): (Vec<_>, Vec<_>) = theirs.into_iter().partition(|&file| candidates[file].pinned);
        plan.leave(pinned, "it is imported and no merge may take it, so keep_imported_files cannot be honoured");
        plan.leave(ours, "its major compaction waits for copies of the imported files beside it");
        let reason = "keep_imported_files: a copy takes its place before a major compaction";
        copies.extend(free.into_iter().map(|file| Group {
            kind: Kind::Minor,
            files: vec![file],
            target: group.target,
            reason: reason.into(),
        }));
    }
    let any = !copies.is_empty();
    plan.groups.extend(copies);
    any
}
