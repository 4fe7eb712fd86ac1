//! Takes deleted values out of the tables' bounds, once the files that held them have expired.

use std::collections::BTreeMap;

use super::narrow::narrowed;
use crate::catalog::{ColumnEvidence, Tightening};
use crate::compact::Compactor;
use crate::model::{Result, Table};
use crate::upkeep::flush::{flush_alone, flush_of};
use crate::upkeep::report::{Report, Step, StepStatus};
use crate::upkeep::rules::Rules;

/// How often a table is flushed again because a writer has inlined new rows.
const FLUSHES: usize = 3;

/// It belongs to the expiry, and its reports say so. A table whose bounds are as narrow as they can be has none.
pub fn run(compactor: &Compactor, tables: &[Table], rules: &Rules) -> Result<Vec<Report>> {
    let mut reports = Vec::new();
    let purged: Vec<&Table> = tables.iter().filter(|table| rules.purges(Some(table.id))).collect();
    if purged.is_empty() {
        return Ok(reports);
    }
    let loose = compactor.catalog.tables_with_loose_bounds(compactor.cancel())?;
    for table in purged.into_iter().filter(|table| loose.contains(&table.id)) {
        match narrow_table(compactor, table, rules) {
            Ok(of_table) => reports.extend(of_table),
            Err(error) => reports.push(Report::of_error(Step::Expire, Some(table), error)?),
        }
    }
    Ok(reports)
}

fn narrow_table(compactor: &Compactor, table: &Table, rules: &Rules) -> Result<Vec<Report>> {
    let (catalog, cancel) = (&compactor.catalog, compactor.cancel());
    let report = |status, reason: String| Report::new(Step::Expire, Some(table), status, reason);
    let can_flush = table.flag("auto_compact") != Some(false);
    let mut reports = Vec::new();
    for flushes in 0..=FLUSHES {
        let mut unknown = Vec::new();
        let tightening = catalog.tighten_bounds(table.id, cancel, |columns| {
            unknown.clear();
            let mut changed = BTreeMap::new();
            for column @ ColumnEvidence { field, name, table, .. } in columns {
                let Some(now) = table else { continue };
                match narrowed(catalog.connection(), column, now)? {
                    Some(bounds) if bounds == *now => {}
                    Some(bounds) => _ = changed.insert(*field, bounds),
                    None => unknown.push(name.clone()),
                }
            }
            Ok(changed)
        })?;
        let Tightening::Done(columns) = tightening else {
            if can_flush && flushes < FLUSHES {
                let flush = flush_of(table, rules, "a purge needs the bounds of these rows".into());
                reports.extend(flush_alone(
                    compactor,
                    std::slice::from_ref(table),
                    BTreeMap::from([(table.id, flush)]),
                )?);
            }
            continue;
        };
        if columns > 0 {
            let reason = format!("the bounds of {columns} column(s) now cover only the values that files hold");
            reports.push(report(StepStatus::Removed, reason));
        }
        for name in unknown {
            let reason = format!(
                "the bounds of column '{name}' may hold a deleted value, and cannot be narrowed while a file has no \
                 statistics for it"
            );
            reports.push(report(StepStatus::Retained, reason));
        }
        return Ok(reports);
    }
    let reason = "the table's bounds may hold a deleted value, and cannot be narrowed while it has inlined rows";
    reports.push(report(StepStatus::Retained, reason.into()));
    Ok(reports)
}
