//! Removes the files that no snapshot needs, once running queries have had their time.

use std::collections::BTreeMap;
use std::time::Duration;

use super::expire;
use super::extent::Extent;
use super::obstacles::{HELD, HeldBack};
use super::report::{Done, Report, Step, StepStatus};
use super::rules::{Caller, Rules};
use crate::catalog::{
    Access, Catalog, FileRow, Folders, Gate, LeftImports, Obstacle, Removable, ScheduledFile, SomeFiles, UnneededFile,
};
use crate::model::{Cancel, Error, FileId, Pin, Resolver, Result, Table, TableId, Timestamp, span};
use crate::storage::Storage;

/// One report for each table that had files due, and for each reason to keep some. Else one that says why none had.
pub fn run(catalog: &Catalog, extent: &Extent, rules: &Rules, now: Timestamp, cancel: &Cancel) -> Result<Vec<Report>> {
    withdraw_imports(catalog, rules, cancel)?;
    clean_up(catalog, extent, rules, None, now, cancel)
}

/// The data and delete files that the earlier steps of a dry run would take from their tables.
#[derive(Default)]
pub struct Planned {
    /// These would leave the catalog.
    pub replaces: Vec<FileId>,
    /// Only earlier snapshots would read these.
    pub ends: Vec<FileId>,
}

/// The reports of a dry run. They include what the call's expiry and its earlier steps would free.
pub fn forecast(
    catalog: &Catalog,
    extent: &Extent,
    rules: &Rules,
    planned: &Planned,
    now: Timestamp,
    cancel: &Cancel,
) -> Result<Vec<Report>> {
    let mut released = Vec::new();
    // Otherwise they wait for a later call.
    if rules.shortest_wait() == Some(Duration::ZERO) {
        released.extend(&planned.replaces);
        if extent.is_whole_lake {
            released.extend(expire::files_to_free(catalog, rules, now, cancel)?.iter().map(|file| file.id));
            let last_kept = expire::last_to_outlast_a_commit(catalog, rules, now, cancel)?;
            let ended = catalog.file_rows(planned.ends.iter().copied(), cancel)?;
            released.extend(ended.iter().filter(|file| Some(file.begin) > last_kept).map(|file| file.id));
        }
    }
    clean_up(catalog, extent, rules, Some(catalog.file_rows(released, cancel)?), now, cancel)
}

/// A dry run has `released`: the files that are not on the schedule yet, but would be by now.
fn clean_up(
    catalog: &Catalog,
    extent: &Extent,
    rules: &Rules,
    released: Option<Vec<FileRow>>,
    now: Timestamp,
    cancel: &Cancel,
) -> Result<Vec<Report>> {
    let dry_run = released.is_some();
    let Some(shortest_wait) = rules.shortest_wait() else {
        let reason = "clean-up is off; to turn it on, give delete_older_than or store it with set_compaction_policy";
        return Ok(vec![Report::skipped(Step::Cleanup, reason)]);
    };
    if rules.is_held(&rules.resolver.stored, None) {
        return Ok(vec![Report::skipped(Step::Cleanup, HELD)]);
    }
    let mut cleanup = Cleanup {
        catalog,
        extent,
        rules,
        dry_run,
        cancel,
        now,
        gate: Gate::open(catalog, &rules.resolver, if dry_run { Access::Read } else { Access::Write }, cancel),
        removals: BTreeMap::new(),
        held_back: HeldBack::default(),
    };
    cleanup.take_released(released.unwrap_or_default())?;
    cleanup.take_left_imports()?;
    catalog.for_each_scheduled_page(now.minus(shortest_wait), cancel, |page| cleanup.take(page))?;

    if let (Ok(gate), false) = (&cleanup.gate, dry_run) {
        for folder in folders_to_purge(catalog, extent, rules) {
            gate.remove_empty_partition_folders(folder);
        }
    }

    let mut reports = Vec::new();
    for (table, removal) in cleanup.removals {
        reports.extend(removal.reports(table.and_then(|table| extent.table(table)), dry_run)?);
    }
    reports.extend(cleanup.held_back.reports(Step::Cleanup, extent));
    if reports.is_empty() {
        let mut reason = format!("no replaced file has waited for {}", span::show(shortest_wait));
        if let Err(refusal) = cleanup.gate {
            reason += &format!("; {refusal}");
        }
        reports.push(Report::skipped(Step::Cleanup, reason));
    }
    Ok(reports)
}

/// The name of a partition's folder holds its value. A compactor, which comes here in every round, leaves them.
fn folders_to_purge<'a>(catalog: &'a Catalog, extent: &'a Extent, rules: &Rules) -> Vec<&'a str> {
    if rules.caller != Caller::ByHand {
        return Vec::new();
    }
    if extent.is_whole_lake && rules.purges(None) {
        return vec![&catalog.lake.data_path];
    }
    extent.tables.iter().filter(|table| rules.purges(Some(table.id))).map(|table| table.folder.as_str()).collect()
}

/// Expiry schedules imported files like any others, and DuckLake's own clean-up would remove them.
fn withdraw_imports(catalog: &Catalog, rules: &Rules, cancel: &Cancel) -> Result<()> {
    let scheduled = catalog.scheduled_imports(cancel)?.into_iter();
    let kept: Vec<FileId> =
        scheduled.filter(|&(_, table)| rules.keeps_imported_files(table)).map(|(id, _)| id).collect();
    catalog.keep_as_imports(&kept, cancel)
}

struct Cleanup<'a> {
    catalog: &'a Catalog,
    extent: &'a Extent,
    rules: &'a Rules,
    dry_run: bool,
    cancel: &'a Cancel,
    now: Timestamp,
    /// A refusal fails the step only once a file is due.
    gate: Result<Gate<'a>>,
    removals: BTreeMap<Option<TableId>, Removal>,
    held_back: HeldBack,
}

/// The files of one table that have passed the gate.
#[derive(Default)]
struct Passed<'f> {
    ids: Vec<FileId>,
    paths: Vec<&'f str>,
    files: Vec<Removable<'f>>,
}

impl Cleanup<'_> {
    fn take_released(&mut self, released: Vec<FileRow>) -> Result<()> {
        if let Ok(gate) = &mut self.gate {
            gate.assume_released(released.iter().map(|file| file.id));
        }
        self.take(released.into_iter().map(|file| file.scheduled_at(self.now)).collect())
    }

    /// Imported files are on no schedule. They are due once they have been handed over.
    fn take_left_imports(&mut self) -> Result<()> {
        let Self { catalog, extent, rules, cancel, .. } = *self;
        let mut some_are_handed_over = false;
        for LeftImports { table, handed_over, files } in catalog.left_imports(cancel)? {
            if handed_over || !rules.keeps_imported_files(table) {
                some_are_handed_over = true;
            } else if extent.includes(table.and_then(|table| extent.table(table))) {
                self.held_back.set(table, Obstacle::Foreign, files);
            }
        }
        if !some_are_handed_over {
            return Ok(());
        }
        catalog.for_each_page_of_left_imports(cancel, |mut page| {
            page.retain(|file| file.import.is_some_and(|it| it.handed_over || !rules.keeps_imported_files(it.table)));
            self.take(page)
        })
    }

    /// Removes those of these files that are due, and that pass the gate.
    fn take(&mut self, mut page: Vec<ScheduledFile>) -> Result<()> {
        page.retain(|file| self.is_due(file));
        if page.is_empty() {
            return Ok(());
        }
        let mut due = Vec::new();
        for file in &page {
            let table = self.extent.policy_table_of(file);
            due.push(UnneededFile { path: &file.path, id: Some(file.id), table, import: file.import });
        }
        let verdicts = self.gate.as_mut().map_err(|refusal| refusal.clone())?.examine(&due)?;

        let mut passed = BTreeMap::<Option<TableId>, Passed>::new();
        let (mut in_use, mut imported) = (Vec::new(), Vec::new());
        for (file, verdict) in due.iter().zip(verdicts) {
            match verdict {
                Ok(removable) => {
                    let passed = passed.entry(file.table).or_default();
                    passed.ids.extend(file.id);
                    passed.paths.push(file.path);
                    passed.files.push(removable);
                }
                Err(obstacle) => {
                    match obstacle {
                        Obstacle::InUse => in_use.extend(file.id),
                        Obstacle::Foreign => imported.extend(file.id),
                        Obstacle::RelativePath | Obstacle::LastCopy(_) | Obstacle::Held => {}
                    }
                    self.held_back.add(file.table, obstacle, file.path);
                }
            }
        }
        // Left on the schedule, these would fall to DuckLake's own clean-up.
        if !self.dry_run {
            self.catalog.forget_files(&in_use, self.cancel)?;
            self.catalog.keep_as_imports(&imported, self.cancel)?;
        }
        self.remove_by_table(passed)
    }

    fn is_due(&self, file: &ScheduledFile) -> bool {
        let wait = self.rules.wait_of(self.extent.policy_table_of(file), file.replaced_in.is_some());
        self.extent.includes(self.extent.table_of(file)) && wait.is_some_and(|wait| self.now.since(file.since) >= wait)
    }

    fn remove_by_table(&mut self, mut passed: BTreeMap<Option<TableId>, Passed>) -> Result<()> {
        let storage = Storage::new(self.catalog.connection())?;
        let mut bytes = Vec::<u64>::new();
        for Passed { paths, .. } in passed.values_mut() {
            // One file can be imported several times.
            paths.sort_unstable();
            paths.dedup();
            bytes.push(storage.sizes(paths, self.cancel)?.iter().flatten().sum());
        }
        let is_done = self.dry_run || self.remove(&Vec::from_iter(passed.values())).is_ok();
        for ((table, passed), bytes) in passed.iter().zip(bytes) {
            self.cancel.check()?;
            // Table by table, one whose files cannot be removed holds up no other.
            let result = if is_done { Ok(()) } else { self.remove(&[passed]) };
            let removal = self.removals.entry(*table).or_default();
            let files = if result.is_ok() { &mut removal.removed } else { &mut removal.refused };
            passed.paths.iter().for_each(|path| files.add(path));
            match result {
                Ok(()) => removal.bytes += bytes,
                Err(error) => removal.error = Some(error),
            }
        }
        Ok(())
    }

    /// The files go before their rows, so that a crash between the two leaves no orphan.
    fn remove(&self, passed: &[&Passed]) -> Result<()> {
        self.gate.as_ref().map_err(Error::clone)?.remove(passed.iter().flat_map(|passed| &passed.files))?;
        let ids: Vec<FileId> = passed.iter().flat_map(|passed| &passed.ids).copied().collect();
        self.catalog.forget_files(&ids, self.cancel)
    }
}

/// What has become of one table's files that passed the gate, or of those that belong to no table.
#[derive(Default)]
struct Removal {
    removed: SomeFiles,
    bytes: u64,
    /// The files that storage did not remove, and the last cause.
    refused: SomeFiles,
    error: Option<Error>,
}

impl Removal {
    fn reports(self, table: Option<&Table>, dry_run: bool) -> Result<Vec<Report>> {
        let Self { removed, bytes, refused, error } = self;
        let mut reports = Vec::new();
        if removed.count > 0 {
            let status = if dry_run { StepStatus::Planned } else { StepStatus::Removed };
            let verb = if dry_run { "would remove" } else { "removed" };
            let reason = format!("{verb} {} replaced file(s), such as '{}'", removed.count, removed.example);
            let done = Done { files_removed: removed.count, bytes_removed: bytes, ..Done::default() };
            reports.push(Report { done, ..Report::new(Step::Cleanup, table, status, reason) });
        }
        if let Some(error) = error {
            let mut report = Report::of_error(Step::Cleanup, table, error)?;
            let SomeFiles { count, example } = refused;
            report.reason =
                format!("could not remove {count} replaced file(s), such as '{example}': {}", report.reason);
            reports.push(report);
        }
        Ok(reports)
    }
}

/// The bytes that expiry and clean-up can free, by live table. Those of dropped tables are under `None`.
pub fn freeable_bytes(
    catalog: &Catalog,
    extent: &Extent,
    resolver: &Resolver,
    pins: &[Pin],
    cancel: &Cancel,
) -> Result<BTreeMap<Option<TableId>, u64>> {
    let folders = Folders::read(catalog, cancel)?;
    let is_freeable = |file: &ScheduledFile| {
        let is_own = file.import.is_none() && folders.may_have_written_in_any_schema(&file.path);
        let is_handed_over = || {
            file.import.is_some_and(|import| import.handed_over)
                || !resolver.at(extent.policy_table_of(file).into()).keep_imported_files
        };
        extent.includes(extent.table_of(file)) && (is_own || is_handed_over())
    };
    let mut freeable = BTreeMap::new();
    let mut add = |file: &ScheduledFile, size| {
        *freeable.entry(extent.table_of(file).map(|table| table.id)).or_default() += size;
    };

    let mut ended = BTreeMap::new();
    catalog.for_each_ended_file(cancel, |row| {
        if !row.end.is_some_and(|end| pins.iter().any(|pin| pin.keeps(row.begin, end))) {
            ended.insert(row.id, (row.size, row.scheduled_at(Timestamp::LATEST)));
        }
    })?;
    for (size, file) in ended.values().filter(|(_, file)| is_freeable(file)) {
        add(file, *size);
    }
    let storage = Storage::new(catalog.connection())?;
    let mut add_page = |mut page: Vec<ScheduledFile>| {
        page.retain(is_freeable);
        let paths: Vec<&str> = page.iter().map(|file| file.path.as_str()).collect();
        for (file, size) in page.iter().zip(storage.sizes(&paths, cancel)?) {
            add(file, size.unwrap_or(0));
        }
        Ok(())
    };
    catalog.for_each_scheduled_page(Timestamp::LATEST, cancel, &mut add_page)?;
    catalog.for_each_page_of_left_imports(cancel, add_page)?;
    Ok(freeable)
}
