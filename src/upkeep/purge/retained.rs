//! Says where deleted values may still be after a purge, and until when.

use std::collections::BTreeMap;
use std::time::Duration;

use super::records;
use crate::catalog::{Catalog, SomeFiles};
use crate::model::{Cancel, Result, Table, TableId, Timestamp, size};
use crate::storage::{ListedFile, Storage};
use crate::upkeep::extent::Extent;
use crate::upkeep::orphans;
use crate::upkeep::report::{Report, Step, StepStatus};
use crate::upkeep::rules::Rules;

const NO_EXPIRY: &str = "expire_older_than is set";
const NO_CLEANUP: &str = "delete_older_than is set, and no_cleanup is not";
const NO_ORPHANS: &str = "orphans_older_than is set, and no_cleanup is not";
const NOT_HANDED_OVER: &str = "you remove them, or clean-up does under keep_imported_files => false";

/// Each report has the step that is still to erase the values. There is none for a table that is clean.
pub fn run(catalog: &Catalog, extent: &Extent, rules: &Rules, now: Timestamp, cancel: &Cancel) -> Result<Vec<Report>> {
    let purged: Vec<Table> = extent.tables.iter().filter(|table| rules.purges(Some(table.id))).cloned().collect();
    if purged.is_empty() && !rules.purges(None) {
        return Ok(Vec::new());
    }
    let mut reports = in_live_data(catalog, &purged, cancel)?;
    reports.extend(for_pins(catalog, extent, &purged, rules, now, cancel)?);
    reports.extend(in_ended_files(catalog, extent, rules, now, cancel)?);
    reports.extend(in_dropped_tables(catalog, extent, rules, now, cancel)?);
    reports.extend(in_records(catalog, extent, rules, cancel)?);
    reports.extend(in_scheduled_files(catalog, extent, rules, cancel)?);
    reports.extend(in_imported_files(catalog, extent, rules, cancel)?);
    reports.extend(in_unnamed_files(catalog, extent, rules, now, cancel)?);
    Ok(reports)
}

fn in_live_data(catalog: &Catalog, tables: &[Table], cancel: &Cancel) -> Result<Vec<Report>> {
    let with_delete_files = catalog.tables_with_deleted_rows(cancel)?;
    let with_dropped_columns = catalog.tables_with_dropped_columns(cancel)?;
    let inlined = catalog.inlined(tables, cancel)?;
    let mut reports = Vec::new();
    for table in tables {
        let remedy =
            if table.flag("auto_compact") == Some(false) { "a call once auto_compact is on" } else { "a later call" };
        if inlined.get(&table.id).is_some_and(|inlined| inlined.first_delete.is_some()) {
            let reason = format!("deleted rows are retained until {remedy} flushes their inlined deletes");
            reports.push(Report::new(Step::Flush, Some(table), StepStatus::Retained, reason));
        }
        let in_files = with_dropped_columns.get(&table.id).copied();
        if in_files.is_some() && inlined.get(&table.id).is_some_and(|inlined| inlined.rows > 0) {
            let reason = format!("dropped columns may be retained in inlined rows until {remedy} flushes them");
            reports.push(Report::new(Step::Flush, Some(table), StepStatus::Retained, reason));
        }
        let holds =
            [("deleted rows", with_delete_files.contains(&table.id)), ("dropped columns", in_files == Some(true))];
        for (what, _) in holds.iter().filter(|(_, is_held)| *is_held) {
            let reason = format!("{what} are retained in live files until {remedy} rewrites them");
            reports.push(Report::new(Step::Compact, Some(table), StepStatus::Retained, reason));
        }
    }
    Ok(reports)
}

fn for_pins(
    catalog: &Catalog,
    extent: &Extent,
    purged: &[Table],
    rules: &Rules,
    now: Timestamp,
    cancel: &Cancel,
) -> Result<Vec<Report>> {
    let mut reports = Vec::new();
    let pins = catalog.pins_in_force(now, cancel)?;
    if pins.is_empty() {
        return Ok(reports);
    }
    let mut inlined = catalog.inlined(purged, cancel)?;
    inlined.retain(|_, inlined| inlined.first_delete.is_some());
    let with_inlined_deletes: Vec<TableId> = inlined.into_keys().collect();
    for pin in pins {
        for id in catalog.tables_held_by(&pin, &with_inlined_deletes, cancel)? {
            let table = extent.table(id);
            let whose = if table.is_some() { "" } else { " of a dropped table" };
            let what = format!("the rows{whose} that {pin} keeps");
            let report = retained(Step::Expire, table, &what, pin.expires_at.ok_or("the pin is moved or removed"));
            if extent.includes(table) && rules.purges(Some(id)) && reports.last() != Some(&report) {
                reports.push(report);
            }
        }
    }
    Ok(reports)
}

fn in_ended_files(
    catalog: &Catalog,
    extent: &Extent,
    rules: &Rules,
    now: Timestamp,
    cancel: &Cancel,
) -> Result<Vec<Report>> {
    let mut reports = Vec::new();
    for (id, ended) in catalog.ended_files_by_table(cancel)? {
        let table = extent.table(id);
        if !extent.includes(table) || !rules.purges(Some(id)) {
            continue;
        }
        let expiry = rules.snapshot_age().map(|age| ended.last_read.unwrap_or_default().plus(age).max(now));
        let wait = removal_wait(rules, Some(id));
        let until = match (expiry, wait) {
            (Some(expiry), Some(wait)) => Ok(expiry.plus(wait)),
            (None, _) => Err(NO_EXPIRY),
            (_, None) => Err(NO_CLEANUP),
        };
        let whose = if table.is_some() { "" } else { " of a dropped table" };
        let what = format!("{} file(s){whose} of {} that earlier snapshots read", ended.files, size::show(ended.bytes));
        reports.push(retained(Step::Expire, table, &what, until));
    }
    Ok(reports)
}

/// A dropped table's inlined rows and its bounds go with the last snapshot that has it.
fn in_dropped_tables(
    catalog: &Catalog,
    extent: &Extent,
    rules: &Rules,
    now: Timestamp,
    cancel: &Cancel,
) -> Result<Option<Report>> {
    if !extent.is_whole_lake {
        return Ok(None);
    }
    let mut dropped = catalog.dropped_tables_with_rows(cancel)?;
    dropped.retain(|&(table, _)| rules.purges(Some(table)));
    let Some(last_read) = dropped.iter().map(|&(_, last_read)| last_read.unwrap_or_default()).max() else {
        return Ok(None);
    };
    let until = rules.snapshot_age().map(|age| last_read.plus(age).max(now)).ok_or(NO_EXPIRY);
    let what = format!("the inlined rows and bounds of {} dropped table(s)", dropped.len());
    Ok(Some(retained(Step::Expire, None, &what, until)))
}

fn in_records(catalog: &Catalog, extent: &Extent, rules: &Rules, cancel: &Cancel) -> Result<Vec<Report>> {
    let mut reports = Vec::new();
    for (id, newest) in records::unerased(catalog, extent, rules, cancel)? {
        let until = match (newest, rules.snapshot_age()) {
            (Timestamp::LATEST, _) => Err("its queued requests have ended"),
            (_, Some(age)) => Ok(newest.plus(age)),
            (_, None) => Err(NO_EXPIRY),
        };
        let what = "the partitions and errors that the compactor has on record";
        reports.push(retained(Step::Expire, extent.table(id), what, until));
    }
    Ok(reports)
}

fn in_scheduled_files(catalog: &Catalog, extent: &Extent, rules: &Rules, cancel: &Cancel) -> Result<Vec<Report>> {
    #[derive(Default)]
    struct Waiting {
        files: u64,
        newest: Timestamp,
    }
    let mut by_table = BTreeMap::<Option<TableId>, Waiting>::new();
    catalog.for_each_scheduled_page(Timestamp::LATEST, cancel, |page| {
        for file in &page {
            let table = extent.table_of(file);
            if extent.includes(table) {
                let waiting = by_table.entry(table.map(|table| table.id)).or_default();
                waiting.files += 1;
                waiting.newest = waiting.newest.max(file.since);
            }
        }
        Ok(())
    })?;
    let mut reports = Vec::new();
    for (id, Waiting { files, newest }) in by_table {
        if rules.purges(id) {
            let until = removal_wait(rules, id).map(|wait| newest.plus(wait)).ok_or(NO_CLEANUP);
            let what = format!("{files} replaced file(s) that wait for clean-up");
            reports.push(retained(Step::Cleanup, id.and_then(|id| extent.table(id)), &what, until));
        }
    }
    Ok(reports)
}

fn in_imported_files(catalog: &Catalog, extent: &Extent, rules: &Rules, cancel: &Cancel) -> Result<Vec<Report>> {
    let storage = Storage::new(catalog.connection())?;
    let mut by_table = BTreeMap::<Option<TableId>, SomeFiles>::new();
    catalog.for_each_page_of_left_imports(cancel, |mut page| {
        page.retain(|file| extent.includes(extent.table_of(file)) && rules.purges(extent.policy_table_of(file)));
        let paths: Vec<&str> = page.iter().map(|file| file.path.as_str()).collect();
        for (file, is_gone) in page.iter().zip(storage.are_gone(&paths, cancel)?) {
            if !is_gone {
                by_table.entry(extent.table_of(file).map(|table| table.id)).or_default().add(&file.path);
            }
        }
        Ok(())
    })?;
    let report = |(table, SomeFiles { count, example }): (Option<TableId>, SomeFiles)| {
        let what = format!("{count} imported file(s) that the lake no longer reads, such as '{example}'");
        retained(Step::Cleanup, table.and_then(|id| extent.table(id)), &what, Err(NOT_HANDED_OVER))
    };
    Ok(by_table.into_iter().map(report).collect())
}

/// A task that died, or a transaction that never committed, may have written rows that were deleted since.
fn in_unnamed_files(
    catalog: &Catalog,
    extent: &Extent,
    rules: &Rules,
    now: Timestamp,
    cancel: &Cancel,
) -> Result<Vec<Report>> {
    let unnamed = orphans::find(catalog, extent, Duration::ZERO, now, cancel)?;
    let mut by_table = BTreeMap::<Option<TableId>, (SomeFiles, Timestamp)>::new();
    let mut add = |file: &ListedFile, least_age: Duration| {
        let (files, until) = by_table.entry(extent.table_at(&file.path).map(|table| table.id)).or_default();
        files.add(&file.path);
        *until = file.modified.plus(least_age.max(rules.orphan_age().unwrap_or_default())).max(*until);
    };
    unnamed.orphans.iter().for_each(|file| add(file, Duration::ZERO));
    unnamed.pending.iter().for_each(|file| add(file, orphans::LONGEST_TASK));
    let mut reports = Vec::new();
    for (id, (SomeFiles { count, example }, until)) in by_table.into_iter().filter(|&(id, _)| rules.purges(id)) {
        let what = format!("{count} file(s) that no writer or task has committed, such as '{example}'");
        let are_removed = rules.orphan_age().is_some() && !rules.is_held(&rules.resolver.stored, id);
        let until = if are_removed { Ok(until) } else { Err(NO_ORPHANS) };
        reports.push(retained(Step::Orphans, id.and_then(|id| extent.table(id)), &what, until));
    }
    Ok(reports)
}

fn removal_wait(rules: &Rules, table: Option<TableId>) -> Option<Duration> {
    if rules.is_held(&rules.resolver.stored, table) { None } else { rules.wait_of(table, true) }
}

/// `until` is a time, or else the condition that must first be met.
fn retained(step: Step, table: Option<&Table>, what: &str, until: Result<Timestamp, &str>) -> Report {
    let end = match until {
        Ok(time) => format!("{time}, at the earliest"),
        Err(condition) => condition.into(),
    };
    let reason = format!("deleted values may be retained in {what}, until {end}");
    Report { retained_until: until.ok(), ..Report::new(step, table, StepStatus::Retained, reason) }
}
