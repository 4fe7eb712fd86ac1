//! Moves inlined rows and deletes out of the catalog, into files.

use super::report::{Done, Report, Step, StepStatus};
use super::rules::Rules;
use crate::catalog::{Catalog, Inlined};
use crate::model::{Cancel, Result, SnapshotId, Table};

/// One report for each table that is due, or one that says why none is.
pub fn run(catalog: &Catalog, tables: &[Table], rules: &Rules, dry_run: bool, cancel: &Cancel) -> Result<Vec<Report>> {
    let inlined = catalog.inlined(tables, cancel)?;
    if inlined.is_empty() {
        return Ok(vec![Report::skipped(Step::Flush, "nothing is inlined")]);
    }
    if !catalog.lake.through_ducklake {
        return Ok(vec![Report::skipped(Step::Flush, "only DuckLake can flush; attach the lake as a DuckLake")]);
    }
    let oldest = catalog.oldest_snapshot(cancel)?;
    let mut reports = Vec::new();
    for table in tables {
        let Some(inlined) = inlined.get(&table.id) else { continue };
        let Some(threshold) = rules.flush_threshold(table.id) else { continue };
        let Some(reason) = why_due(inlined, threshold, oldest) else { continue };
        reports.push(if table.flag("auto_compact") == Some(false) {
            Report::new(
                Step::Flush,
                Some(table),
                StepStatus::Skipped,
                "DuckLake flushes no table whose auto_compact is off",
            )
        } else if dry_run {
            let done = Done { rows_flushed: inlined.rows, ..Done::default() };
            Report { done, ..Report::new(Step::Flush, Some(table), StepStatus::Planned, reason) }
        } else {
            flush_table(catalog, table, reason, cancel)?
        });
    }
    if reports.is_empty() {
        let count: u64 = inlined.values().map(|inlined| inlined.rows + inlined.deletes).sum();
        let reason = format!("{count} row(s) and delete(s) are inlined, and no table reaches flush_threshold");
        reports.push(Report::skipped(Step::Flush, reason));
    }
    Ok(reports)
}

fn why_due(inlined: &Inlined, threshold: u64, oldest: SnapshotId) -> Option<String> {
    let Inlined { rows, deletes, first_delete } = *inlined;
    if rows + deletes >= threshold {
        return Some(format!("{rows} inlined row(s) and {deletes} delete(s) reach flush_threshold ({threshold})"));
    }
    // Expiry removes no inlined row, so a slow table would otherwise keep these long past its retention.
    if first_delete.is_some_and(|first| first <= oldest) {
        return Some("the catalog holds deleted rows or deletes that are older than every retained snapshot".into());
    }
    None
}

pub(super) fn flush_table(catalog: &Catalog, table: &Table, reason: String, cancel: &Cancel) -> Result<Report> {
    match catalog.flush_inlined(table, cancel) {
        Ok(flushed) => {
            let done = Done {
                rows_flushed: flushed.rows,
                files_created: flushed.files,
                bytes_written: flushed.bytes,
                ..Done::default()
            };
            Ok(Report { done, ..Report::new(Step::Flush, Some(table), StepStatus::Flushed, reason) })
        }
        Err(error) => Report::of_error(Step::Flush, Some(table), error),
    }
}
