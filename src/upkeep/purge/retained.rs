//! Says where deleted values may still be after a purge, and until when.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::catalog::Catalog;
use crate::model::{Cancel, Result, Table, TableId, Timestamp, size};
use crate::upkeep::extent::Extent;
use crate::upkeep::report::{Report, Step, StepStatus};
use crate::upkeep::rules::Rules;

const NO_EXPIRY: &str = "expire_older_than is set";
const NO_CLEANUP: &str = "delete_older_than is set, and no_cleanup is not";

/// Each report has the step that is still to erase the values. There is none for a table that is clean.
pub fn run(catalog: &Catalog, extent: &Extent, rules: &Rules, cancel: &Cancel) -> Result<Vec<Report>> {
    let purged: Vec<Table> = extent.tables.iter().filter(|table| rules.purges(Some(table.id))).cloned().collect();
    if purged.is_empty() && !rules.purges(None) {
        return Ok(Vec::new());
    }
    let mut reports = in_live_data(catalog, &purged, cancel)?;
    reports.extend(in_ended_files(catalog, extent, rules, cancel)?);
    reports.extend(in_scheduled_files(catalog, extent, rules, cancel)?);
    Ok(reports)
}

fn in_live_data(catalog: &Catalog, tables: &[Table], cancel: &Cancel) -> Result<Vec<Report>> {
    let with_delete_files = catalog.tables_with_deleted_rows(cancel)?;
    let inlined = catalog.inlined(tables, cancel)?;
    let mut reports = Vec::new();
    for table in tables {
        let remedy =
            if table.flag("auto_compact") == Some(false) { "a call once auto_compact is on" } else { "a later call" };
        if inlined.get(&table.id).is_some_and(|inlined| inlined.first_delete.is_some()) {
            let reason = format!("deleted rows are retained until {remedy} flushes their inlined deletes");
            reports.push(Report::new(Step::Flush, Some(table), StepStatus::Retained, reason));
        }
        if with_delete_files.contains(&table.id) {
            let reason = format!("deleted rows are retained in live files until {remedy} rewrites them");
            reports.push(Report::new(Step::Compact, Some(table), StepStatus::Retained, reason));
        }
    }
    Ok(reports)
}

fn in_ended_files(catalog: &Catalog, extent: &Extent, rules: &Rules, cancel: &Cancel) -> Result<Vec<Report>> {
    let mut reports = Vec::new();
    for (id, ended) in catalog.ended_files_by_table(cancel)? {
        let table = extent.table(id);
        if !extent.includes(table) || !rules.purges(Some(id)) {
            continue;
        }
        let expiry =
            rules.snapshot_age().map(|age| ended.last_read.unwrap_or_default().plus(age).max(Timestamp::now()));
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
