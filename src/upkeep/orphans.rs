//! Removes orphans: files under the data path that the catalog does not name, such as a crashed writer leaves.

use std::collections::BTreeMap;
use std::time::Duration;

use super::cleanup::HELD;
use super::extent::Extent;
use super::report::{Done, Report, Step, StepStatus};
use super::rules::Rules;
use crate::catalog::Catalog;
use crate::model::{Cancel, Result, TableId, Timestamp, span};
use crate::storage::paths::{self, file_name};
use crate::storage::{ListedFile, Storage};

/// A task that has not been committed after this long is taken to be abandoned.
const LONGEST_TASK: Duration = Duration::from_secs(7 * 24 * 3600);
/// Storage cuts a file's date down to the second, so the file can be this much younger than it says.
const DATE_PRECISION: Duration = Duration::from_secs(1);
const FILES_PER_BATCH: usize = 5000;

/// The files that the catalog does not name.
#[derive(Default)]
pub struct Unnamed {
    pub orphans: Vec<ListedFile>,
    /// Those that an open transaction or a running task may still commit.
    pub pending: Vec<ListedFile>,
}

/// One report for each table that had orphans, or one that says why none were removed.
pub fn run(catalog: &Catalog, extent: &Extent, rules: &Rules, dry_run: bool, cancel: &Cancel) -> Result<Vec<Report>> {
    let Some(age) = rules.orphan_age() else {
        let reason = "the removal of orphans is off; to turn it on, give orphans_older_than or store it with set_compaction_policy";
        return Ok(vec![Report::skipped(Step::Orphans, reason)]);
    };
    if rules.is_held(&rules.resolver.stored, None) {
        return Ok(vec![Report::skipped(Step::Orphans, HELD)]);
    }
    let Unnamed { orphans, pending } = find(catalog, extent, age, cancel)?;
    let mut removed = BTreeMap::<Option<TableId>, Done>::new();
    let mut held = 0;
    for batch in orphans.chunks(FILES_PER_BATCH) {
        // A backup may have begun since the last batch.
        let stored = catalog.stored_policies(cancel)?;
        let mut paths = Vec::new();
        for orphan in batch {
            let table = extent.table_at(&orphan.path).map(|table| table.id);
            if rules.is_held(&stored, table) {
                held += 1;
                continue;
            }
            let done = removed.entry(table).or_default();
            done.files_removed += 1;
            done.bytes_removed += orphan.size;
            paths.push(orphan.path.as_str());
        }
        if !dry_run && !paths.is_empty() {
            catalog.remove_files(&paths, cancel)?;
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
    if held > 0 {
        reports.push(Report::skipped(Step::Orphans, format!("no_cleanup keeps {held} orphan(s)")));
    }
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
pub fn find(catalog: &Catalog, extent: &Extent, age: Duration, cancel: &Cancel) -> Result<Unnamed> {
    let now = Timestamp::now();
    let mut listed = list_extent(catalog, extent, cancel)?;
    listed.retain(|file| file.path.ends_with(".parquet") || file.path.ends_with(".puffin"));
    // For the same reason this comes first: a task that commits later has its inputs here, or its outputs named below.
    let replaceable = catalog.replaceable_files(cancel)?;
    let replaceable: foldhash::HashSet<u32> = replaceable.into_iter().map(|file| file.0 as u32).collect();
    let mut unnamed = Unnamed::default();
    for file in without_named(catalog, listed, cancel)? {
        let waited = now.since(file.modified);
        let is_young = waited < age.saturating_add(age.min(DATE_PRECISION));
        // Each file that a task writes has the task's first input in its name. So no task needs a lease, be it on
        // another machine: it can commit only for as long as that input can be replaced.
        let task_can_commit = paths::first_input_of(&file.path).is_some_and(|input| replaceable.contains(&input));
        if is_young || (task_can_commit && waited < LONGEST_TASK) {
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
    for table in extent.tables.iter().filter(|table| table.folder.starts_with(data_path)) {
        listed.extend(storage.list(&table.folder, cancel)?);
    }
    Ok(listed)
}

/// A path can be spelled in several ways, and an imported file's is as its user typed it. So where the listing lacks
/// a path of the catalog's, any file of that name may be meant, and counts as named.
fn without_named(catalog: &Catalog, listed: Vec<ListedFile>, cancel: &Cancel) -> Result<Vec<ListedFile>> {
    let mut is_named: foldhash::HashMap<&str, bool> = listed.iter().map(|file| (file.path.as_str(), false)).collect();
    let mut unlisted_names = foldhash::HashSet::default();
    catalog.for_each_named_path(cancel, |path| match is_named.get_mut(path) {
        Some(is_named) => *is_named = true,
        None => _ = unlisted_names.insert(file_name(path).to_lowercase()),
    })?;
    let mut unnamed = Vec::new();
    for file in &listed {
        // Removing the entry lists a file once, where two tables share a folder.
        if is_named.remove(file.path.as_str()) == Some(false)
            && !unlisted_names.contains(&file_name(&file.path).to_lowercase())
        {
            unnamed.push(file.clone());
        }
    }
    Ok(unnamed)
}
