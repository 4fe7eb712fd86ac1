//! Removes the files that no snapshot needs, once running queries have had their time.

use std::collections::{BTreeMap, BTreeSet};

use super::extent::Extent;
use super::report::{Done, Report, Step, StepStatus};
use super::rules::Rules;
use crate::catalog::{Catalog, ScheduledFile};
use crate::model::{Cancel, Error, FileId, Result, Table, TableId, Timestamp, span};
use crate::storage::Storage;

pub(super) const HELD: &str = "no_cleanup is set, so no file is removed";

/// What has become of one table's files, or of those that belong to no table.
#[derive(Default)]
struct Removal {
    done: Done,
    example: String,
    /// The files that could not be removed, and the last cause.
    refused: usize,
    error: Option<Error>,
}

/// The due files of one page of the schedule, by table.
type ScheduledByTable = BTreeMap<Option<TableId>, Vec<ScheduledFile>>;

/// One report for each table that had files due, or one that says why none had.
pub fn run(catalog: &Catalog, extent: &Extent, rules: &Rules, dry_run: bool, cancel: &Cancel) -> Result<Vec<Report>> {
    let Some(shortest_wait) = rules.shortest_wait() else {
        let reason = "clean-up is off; to turn it on, give delete_older_than or store it with set_compaction_policy";
        return Ok(vec![Report::skipped(Step::Cleanup, reason)]);
    };
    if rules.is_held(&rules.resolver.stored, None) {
        return Ok(vec![Report::skipped(Step::Cleanup, HELD)]);
    }
    let now = Timestamp::now();
    let mut removals = BTreeMap::<Option<TableId>, Removal>::new();
    let mut held = BTreeSet::new();
    catalog.for_each_scheduled_page(now.minus(shortest_wait), cancel, |page| {
        let mut due = due_files(page, extent, rules, now);
        // A backup may have begun since the last page.
        let stored = catalog.stored_policies(cancel)?;
        held.extend(due.keys().copied().filter(|&table| rules.is_held(&stored, table)));
        due.retain(|table, _| !held.contains(table));
        remove_page(catalog, &due, dry_run, &mut removals, cancel)
    })?;

    let mut reports = Vec::new();
    for (table, removal) in removals {
        reports.extend(removal.reports(table.and_then(|table| extent.table(table)), dry_run)?);
    }
    for table in held {
        reports.push(Report::new(
            Step::Cleanup,
            table.and_then(|table| extent.table(table)),
            StepStatus::Skipped,
            HELD,
        ));
    }
    if reports.is_empty() {
        let wait = span::show(shortest_wait);
        reports.push(Report::skipped(Step::Cleanup, format!("no replaced file has waited for {wait}")));
    }
    Ok(reports)
}

fn due_files(page: Vec<ScheduledFile>, extent: &Extent, rules: &Rules, now: Timestamp) -> ScheduledByTable {
    let mut due = ScheduledByTable::new();
    for file in page {
        let live_table = extent.table_of(&file);
        // A dropped table's policy still holds for the files that we replaced in it.
        let table = live_table.map(|table| table.id).or(file.replaced_in);
        let wait = rules.wait_of(table, file.replaced_in.is_some());
        if extent.includes(live_table) && wait.is_some_and(|wait| now.since(file.since) >= wait) {
            due.entry(table).or_default().push(file);
        }
    }
    due
}

fn remove_page(
    catalog: &Catalog,
    due: &ScheduledByTable,
    dry_run: bool,
    removals: &mut BTreeMap<Option<TableId>, Removal>,
    cancel: &Cancel,
) -> Result<()> {
    if due.is_empty() {
        return Ok(());
    }
    let storage = Storage::new(catalog.connection())?;
    let in_use = catalog.imported_files_in_use(cancel)?;
    let mut batches = BTreeMap::new();
    for (&table, files) in due {
        batches.insert(table, DueRows::of(files, &in_use, &storage, cancel)?);
    }
    let all: Vec<&DueRows> = batches.values().collect();
    let is_done = dry_run || remove(catalog, &all, cancel).is_ok();
    for (table, batch) in &batches {
        cancel.check()?;
        let removal = removals.entry(*table).or_default();
        removal.example = due[table][0].path.clone();
        // Table by table, one whose files cannot be removed holds up no other.
        let result = if is_done { Ok(()) } else { remove(catalog, &[batch], cancel) };
        match result {
            Ok(()) => {
                removal.done.files_removed += batch.paths.len() as u64;
                removal.done.bytes_removed += batch.bytes;
            }
            Err(error) => {
                removal.refused += batch.paths.len();
                removal.error = Some(error);
            }
        }
    }
    Ok(())
}

/// Rows of the schedule, and the files that go with them.
struct DueRows<'a> {
    ids: Vec<FileId>,
    paths: Vec<&'a str>,
    bytes: u64,
}

impl<'a> DueRows<'a> {
    /// One file can be imported several times, and is then still in use after a merge has replaced it once.
    fn of(
        files: &'a [ScheduledFile],
        in_use: &foldhash::HashSet<String>,
        storage: &Storage,
        cancel: &Cancel,
    ) -> Result<Self> {
        let mut paths: Vec<&str> = files.iter().map(|file| file.path.as_str()).collect();
        paths.retain(|path| !in_use.contains(*path));
        paths.sort_unstable();
        paths.dedup();
        let bytes = storage.sizes(&paths, cancel)?.iter().flatten().sum();
        Ok(Self { ids: files.iter().map(|file| file.id).collect(), paths, bytes })
    }
}

/// The files go before their rows, so that a crash between the two leaves no orphan.
fn remove(catalog: &Catalog, batches: &[&DueRows], cancel: &Cancel) -> Result<()> {
    let paths: Vec<&str> = batches.iter().flat_map(|batch| &batch.paths).copied().collect();
    let ids: Vec<FileId> = batches.iter().flat_map(|batch| &batch.ids).copied().collect();
    catalog.remove_files(&paths, cancel)?;
    catalog.unschedule(&ids, cancel)
}

impl Removal {
    fn reports(self, table: Option<&Table>, dry_run: bool) -> Result<Vec<Report>> {
        let Self { done, example, refused, error } = self;
        let mut reports = Vec::new();
        if done.files_removed > 0 {
            let status = if dry_run { StepStatus::Planned } else { StepStatus::Removed };
            let verb = if dry_run { "would remove" } else { "removed" };
            let reason = format!("{verb} {} replaced file(s), such as '{example}'", done.files_removed);
            reports.push(Report { done, ..Report::new(Step::Cleanup, table, status, reason) });
        }
        if let Some(error) = error {
            let mut report = Report::of_error(Step::Cleanup, table, error)?;
            report.reason =
                format!("could not remove {refused} replaced file(s), such as '{example}': {}", report.reason);
            reports.push(report);
        }
        Ok(reports)
    }
}

/// For each table, the bytes of the files that its present rows do not need: those that only earlier snapshots read,
/// and those that wait for clean-up.
pub fn freeable_bytes(catalog: &Catalog, tables: &[Table], cancel: &Cancel) -> Result<BTreeMap<TableId, u64>> {
    let extent = Extent::new(tables.to_vec(), false);
    let mut freeable = BTreeMap::new();
    for (table, ended) in catalog.ended_files_by_table(cancel)? {
        if extent.table(table).is_some() {
            freeable.insert(table, ended.bytes);
        }
    }
    let storage = Storage::new(catalog.connection())?;
    catalog.for_each_scheduled_page(Timestamp::LATEST, cancel, |page| {
        let mut owners = Vec::new();
        let mut paths = Vec::new();
        for file in &page {
            if let Some(table) = extent.table_of(file) {
                owners.push(table.id);
                paths.push(file.path.as_str());
            }
        }
        for (table, size) in owners.into_iter().zip(storage.sizes(&paths, cancel)?) {
            *freeable.entry(table).or_default() += size.unwrap_or(0);
        }
        Ok(())
    })?;
    Ok(freeable)
}
