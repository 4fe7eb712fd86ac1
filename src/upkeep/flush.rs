//! Decides which tables are flushed, and reports on it. The flush itself is part of a compaction: see `compact/flush.rs`.

use std::collections::BTreeMap;

use super::report::{Done, Report, Step, StepStatus};
use super::rules::Rules;
use crate::catalog::{Catalog, Inlined};
use crate::compact::{Compaction, Compactor, Flush, Subject};
use crate::model::{Cancel, Outcome, Result, SnapshotId, Status, Table, TableId};
use crate::policy::BinPack;

/// The tables that are due for a flush.
#[derive(Default)]
struct Due {
    flushes: BTreeMap<TableId, Flush>,
    /// Of the versions that have been removed from the catalog, as no snapshot saw them.
    removed: Vec<Report>,
    /// The inlined rows and deletes of all tables.
    inlined: u64,
}

/// Runs a compaction that also flushes those of the tables that are due, and gives the compaction's own outcomes too.
/// There is a report for each table that is due, or one that says why none is.
pub fn run_with(
    compactor: &Compactor,
    compaction: Compaction,
    tables: &[Table],
    rules: &Rules,
) -> Result<(Vec<Report>, Vec<Outcome>)> {
    let mut due = Due::default();
    let mut reports = Step::Flush.attempt(|_| {
        due = find_due(&compactor.catalog, tables, rules, compaction.dry_run, compactor.cancel())?;
        Ok(Vec::new())
    })?;
    let subjects = compaction.subjects;
    let mut outcomes = compactor.run(&Compaction { flushes: due.flushes.clone(), ..compaction })?;
    for table in tables {
        let Some(flush) = due.flushes.get(&table.id) else { continue };
        reports.extend(reports_of(table, &flush.reason, &outcomes));
        if !subjects.iter().any(|subject| subject.table.id == table.id) {
            let reason = "its auto_compact is off, so only a call that names it flushes it";
            reports.push(Report::new(Step::Flush, Some(table), StepStatus::Skipped, reason));
        }
    }
    reports.append(&mut due.removed);
    if reports.is_empty() {
        let reason = match due.inlined {
            _ if !due.flushes.is_empty() => "the inlined deletes go with their files' compaction".into(),
            0 => "nothing is inlined".into(),
            inlined => format!(
                "{inlined} row(s) and delete(s) are inlined, and no table has enough to flush for flush_threshold"
            ),
        };
        reports.push(Report::skipped(Step::Flush, reason));
    }
    outcomes.retain(|outcome| !outcome.is_flush);
    Ok((reports, outcomes))
}

/// Flushes those of the tables that are due, and compacts nothing.
pub fn run(compactor: &Compactor, tables: &[Table], rules: &Rules) -> Result<Vec<Report>> {
    let mut due = find_due(&compactor.catalog, tables, rules, false, compactor.cancel())?;
    due.removed.extend(flush_alone(compactor, tables, due.flushes)?);
    Ok(due.removed)
}

/// Flushes those of the tables that have a flush.
pub(super) fn flush_alone(
    compactor: &Compactor,
    tables: &[Table],
    flushes: BTreeMap<TableId, Flush>,
) -> Result<Vec<Report>> {
    let tables: Vec<&Table> = tables.iter().filter(|table| flushes.contains_key(&table.id)).collect();
    let merges_nothing = |table: &&Table| Subject::new((*table).clone(), Box::new(BinPack::with_target(0)));
    let subjects: Vec<Subject> = tables.iter().map(merges_nothing).collect();
    let mut outcomes = compactor.run(&Compaction { flushes: flushes.clone(), ..Compaction::of(&subjects) })?;
    for outcome in outcomes.iter_mut().filter(|outcome| outcome.status == Status::Failed) {
        outcome.is_flush = true;
    }
    Ok(tables.iter().flat_map(|table| reports_of(table, &flushes[&table.id].reason, &outcomes)).collect())
}

pub(super) fn flush_of(table: &Table, rules: &Rules, reason: String) -> Flush {
    Flush { reason: reason.into(), target: rules.resolver.of(table).target_file_size }
}

fn find_due(catalog: &Catalog, tables: &[Table], rules: &Rules, dry_run: bool, cancel: &Cancel) -> Result<Due> {
    let mut due = Due::default();
    let mut all_inlined = catalog.inlined(tables, cancel)?;
    if all_inlined.is_empty() {
        return Ok(due);
    }
    let oldest = catalog.oldest_snapshot(cancel)?;
    // An expiry of ours takes these rows along. DuckLake's leaves them.
    if !dry_run && all_inlined.values().any(|inlined| inlined.first_delete.is_some_and(|first| first < oldest)) {
        catalog.delete_unused_inlined_rows(oldest, cancel)?;
        let left = catalog.inlined(tables, cancel)?;
        due.removed.extend(tables.iter().filter_map(|table| report_of_removal(table, &all_inlined, &left)));
        all_inlined = left;
    }
    for table in tables {
        let Some(mut inlined) = all_inlined.get(&table.id).copied() else { continue };
        due.inlined += inlined.rows + inlined.deletes;
        let Some(threshold) = rules.flush_threshold(table.id) else { continue };
        if inlined.first_delete.is_some() && inlined.rows + inlined.deletes >= threshold {
            inlined.rows = inlined.rows.saturating_sub(catalog.superseded_rows(table.id, cancel)?);
        }
        due.flushes
            .extend(why_due(&inlined, threshold, oldest).map(|reason| (table.id, flush_of(table, rules, reason))));
    }
    Ok(due)
}

fn report_of_removal(
    table: &Table,
    before: &BTreeMap<TableId, Inlined>,
    after: &BTreeMap<TableId, Inlined>,
) -> Option<Report> {
    let rows_in = |all: &BTreeMap<TableId, Inlined>| all.get(&table.id).map_or(0, |inlined| inlined.rows);
    let rows = rows_in(before).saturating_sub(rows_in(after));
    let reason = format!("{rows} deleted row(s) that no retained snapshot sees have left the catalog");
    (rows > 0).then(|| Report::new(Step::Flush, Some(table), StepStatus::Removed, reason))
}

fn why_due(inlined: &Inlined, threshold: u64, oldest: SnapshotId) -> Option<String> {
    let Inlined { rows, deletes, first_delete } = *inlined;
    if rows + deletes >= threshold {
        return Some(format!("{rows} inlined row(s) and {deletes} delete(s) reach flush_threshold ({threshold})"));
    }
    // A slow table would otherwise keep these long past its retention.
    if first_delete.is_some_and(|first| first <= oldest) {
        return Some("the catalog holds deleted rows or deletes that are older than every retained snapshot".into());
    }
    None
}

/// One report for all of a table's rows and deletes that have left the catalog, and one for each other thing to say.
fn reports_of(table: &Table, reason: &str, outcomes: &[Outcome]) -> Vec<Report> {
    let mut flushed = None;
    let mut others = Vec::new();
    for outcome in outcomes.iter().filter(|outcome| outcome.table_id == table.id) {
        let status = match outcome.status {
            _ if !outcome.is_flush && outcome.rows_flushed == 0 => continue,
            Status::Merged | Status::Rewritten | Status::Dated => StepStatus::Flushed,
            Status::Planned => StepStatus::Planned,
            Status::Skipped => StepStatus::Skipped,
            Status::Conflict => StepStatus::Conflict,
            Status::Failed => StepStatus::Failed,
        };
        if !matches!(status, StepStatus::Flushed | StepStatus::Planned) {
            let report = Report::new(Step::Flush, Some(table), status, &outcome.reason);
            if !others.contains(&report) {
                others.push(report);
            }
            continue;
        }
        let done: &mut Done =
            &mut flushed.get_or_insert_with(|| Report::new(Step::Flush, Some(table), status, reason)).done;
        done.rows += outcome.rows_flushed;
        // The files of a merge that took rows along are in the merge's own row.
        if outcome.is_flush {
            done.files_created += outcome.files_created;
            done.bytes_written += outcome.bytes_written;
        }
    }
    flushed.into_iter().chain(others).collect()
}
