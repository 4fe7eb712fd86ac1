//! Removes orphans: files that the lake wrote and that the catalog does not name, such as a crashed writer leaves.

use std::collections::BTreeMap;
use std::time::Duration;

use super::extent::Extent;
use super::obstacles::{HELD, HeldBack};
use super::report::{Done, Report, Step, StepStatus};
use super::rules::Rules;
use crate::catalog::{Access, Catalog, Folders, Gate, Obstacle, UnneededFile};
use crate::model::{Cancel, Result, TableId, Timestamp, span};
use crate::storage::paths::{self, is_table_file};
use crate::storage::spelling::{FileSet, below, has_lake_name};
use crate::storage::{ListedFile, Storage};

/// A task that has not been committed after this long is taken to be abandoned.
pub const LONGEST_TASK: Duration = Duration::from_secs(7 * 24 * 3600);
/// Storage cuts a file's date down to the second, so the file can be this much younger than it says.
const DATE_PRECISION: Duration = Duration::from_secs(1);
const FILES_PER_BATCH: usize = 5000;

/// The files that the catalog does not name.
#[derive(Default)]
pub struct Unnamed {
    pub orphans: Vec<ListedFile>,
    /// Those that an open transaction or a running task may still commit.
    pub pending: Vec<ListedFile>,
    /// Those that the lake did not write.
    pub foreign: Vec<ListedFile>,
}

/// One report for each table that had orphans, or one that says why none were removed.
pub fn run(
    catalog: &Catalog,
    extent: &Extent,
    rules: &Rules,
    dry_run: bool,
    now: Timestamp,
    cancel: &Cancel,
) -> Result<Vec<Report>> {
    let Some(age) = rules.orphan_age() else {
        let reason = "the removal of orphans is off; to turn it on, give orphans_older_than or store it with set_compaction_policy";
        return Ok(vec![Report::skipped(Step::Orphans, reason)]);
    };
    if rules.is_held(&rules.resolver.stored, None) {
        return Ok(vec![Report::skipped(Step::Orphans, HELD)]);
    }
    let mut gate = Gate::open(catalog, &rules.resolver, if dry_run { Access::Read } else { Access::Write }, cancel)?;
    let Unnamed { orphans, pending, foreign } = find(catalog, extent, age, now, cancel)?;
    let table_of = |file: &ListedFile| extent.table_at(&file.path).map(|table| table.id);
    let mut removed = BTreeMap::<Option<TableId>, Done>::new();
    let mut held_back = HeldBack::default();
    for file in &foreign {
        held_back.add(table_of(file), Obstacle::Foreign, &file.path);
    }
    for batch in orphans.chunks(FILES_PER_BATCH) {
        let files: Vec<_> = batch.iter().map(|file| UnneededFile::unnamed(&file.path, table_of(file))).collect();
        let verdicts = gate.examine(&files)?;
        if !dry_run {
            gate.remove(verdicts.iter().flatten())?;
        }
        for (orphan, verdict) in batch.iter().zip(verdicts) {
            if let Err(obstacle) = verdict {
                held_back.add(table_of(orphan), obstacle, &orphan.path);
                continue;
            }
            let done = removed.entry(table_of(orphan)).or_default();
            done.files_removed += 1;
            done.bytes_removed += orphan.size;
        }
    }

    let age = span::show(age);
    let status = if dry_run { StepStatus::Planned } else { StepStatus::Removed };
    let mut reports = Vec::new();
    for (table, done) in removed {
        let reason = format!("{} file(s) that the catalog does not name are older than {age}", done.files_removed);
        let table = table.and_then(|table| extent.table(table));
        reports.push(Report { done, ..Report::new(Step::Orphans, table, status, reason) });
    }
    reports.extend(held_back.reports(Step::Orphans, extent));
    if !pending.is_empty() {
        let reason = format!(
            "{} file(s) that the catalog does not name are kept: they are younger than {age}, or a compaction \
             task may still commit them",
            pending.len()
        );
        reports.push(Report::skipped(Step::Orphans, reason));
    }
    if reports.is_empty() {
        reports.push(Report::skipped(Step::Orphans, "the catalog names every file"));
    }
    Ok(reports)
}

/// Storage is listed before the catalog is read. The other way round, a file that is committed in between would pass
/// for an orphan.
pub fn find(catalog: &Catalog, extent: &Extent, age: Duration, now: Timestamp, cancel: &Cancel) -> Result<Unnamed> {
    let mut listed = list_extent(catalog, extent, cancel)?;
    listed.retain(|file| is_table_file(&file.path));
    // For the same reason this comes first: a task that commits later has its inputs here, or its outputs named below.
    let replaceable = catalog.replaceable_files(cancel)?;
    let replaceable: foldhash::HashSet<u32> = replaceable.into_iter().map(|file| file.0 as u32).collect();
    let mut unnamed = Unnamed::default();
    let folders = Folders::read(catalog, cancel)?;
    for file in without_named(catalog, listed, cancel)? {
        let waited = now.since(file.modified);
        let is_young = waited < age.saturating_add(age.min(DATE_PRECISION));
        // Each file that a task writes has the task's first input in its name. So no task needs a lease, be it on
        // another machine: it can commit only for as long as that input can be replaced.
        let task_can_commit = paths::first_input_of(&file.path).is_some_and(|input| replaceable.contains(&input));
        if !folders.may_have_written(&file.path) {
            unnamed.foreign.push(file);
        } else if is_young || (task_can_commit && waited < LONGEST_TASK) {
            unnamed.pending.push(file);
        } else {
            unnamed.orphans.push(file);
        }
    }
    Ok(unnamed)
}

fn list_extent(catalog: &Catalog, extent: &Extent, cancel: &Cancel) -> Result<Vec<ListedFile>> {
    let data_path = &catalog.lake.data_path;
    let storage = Storage::new(catalog.connection())?;
    if extent.is_whole_lake {
        return storage.list(data_path, cancel);
    }
    let mut listed = Vec::new();
    for table in extent.tables.iter().filter(|table| below(data_path, &table.folder).is_some()) {
        listed.extend(storage.list(&table.folder, cancel)?);
    }
    // Two tables can share a folder.
    listed.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    listed.dedup_by(|a, b| a.path == b.path);
    Ok(listed)
}

/// Leaves out the files that the catalog names by any path, and those that were once imported.
fn without_named(catalog: &Catalog, mut listed: Vec<ListedFile>, cancel: &Cancel) -> Result<Vec<ListedFile>> {
    let mut named = FileSet::default();
    let mut foreign = Vec::new();
    catalog.for_each_named_path(cancel, |path| match has_lake_name(path) {
        true => named.insert_by_name(path),
        false => foreign.push(path.to_string()),
    })?;
    for path in foreign.into_iter().chain(catalog.paths_of_imports(cancel)?) {
        cancel.check()?;
        named.insert(&path);
    }
    listed.retain(|file| !named.contains(&file.path));
    Ok(listed)
}
