//! Mends the faults that lie in the catalog alone: dangling rows, doubled deletes and wrong bounds.

use std::collections::{BTreeMap, BTreeSet};

use super::result::{Repair, snapshot_of};
use crate::catalog::{Catalog, ColumnBounds, Correction, MOST_CORRECTIONS, Removal};
use crate::compact::Compactor;
use crate::model::{Definition, Result, Statistics, Table};
use crate::upkeep::check::{self, Fault, Problem};
use crate::upkeep::extent::Extent;
use crate::upkeep::order::Ranks;
use crate::upkeep::report::StepStatus;

pub(super) fn delete_dangling(
    compactor: &Compactor,
    extent: &Extent,
    drop_unreadable: bool,
    dry_run: bool,
) -> Result<Vec<Repair>> {
    let (catalog, cancel) = (&compactor.catalog, compactor.cancel());
    let mut repairs = Vec::new();
    let mut seen = BTreeSet::new();
    // Deleting a data file's row leaves those of its statistics dangling.
    for _ in 0..2 {
        for problem in check::check_catalog_rows(catalog, extent, cancel)? {
            let Fault::Dangling(rows) = problem.fault.clone() else { continue };
            let gives_up_rows = rows.removal == Removal::GivesUpRows;
            if !seen.insert(problem.what.clone()) {
                continue;
            }
            repairs.push(if rows.removal == Removal::Wrong || (gives_up_rows && !drop_unreadable) {
                Repair::left(problem)
            } else if dry_run {
                Repair::new(problem, StepStatus::Planned, "they are deleted")
            } else {
                let deleted = catalog.delete_dangling_rows(&rows, cancel).map(|()| None);
                Repair::new(problem, StepStatus::Planned, "they are deleted").after(deleted)?
            });
        }
        if !repairs.iter().any(|repair| repair.status == StepStatus::Repaired) {
            break;
        }
    }
    Ok(repairs)
}

pub(super) fn record_deletes_once(
    compactor: &Compactor,
    table: &Table,
    problems: Vec<Problem>,
    dry_run: bool,
) -> Result<Vec<Repair>> {
    let listing = compactor.catalog.list(table, compactor.cancel())?;
    let live = listing.files_by_id();
    // One file can have several such problems.
    let mut committed = BTreeMap::new();
    let mut repairs = Vec::new();
    for problem in problems {
        let Fault::DoubledDeletes(id) = problem.fault else { continue };
        let Some(&(partition, file)) = live.get(&id) else { continue };
        let mut repair = Repair::new(problem, StepStatus::Planned, "each of its deletes is recorded once");
        if !dry_run {
            let commit = || compactor.record_deletes_once(&listing, partition, file).and_then(snapshot_of);
            repair = repair.after(committed.entry(id).or_insert_with(commit).clone())?;
        }
        repairs.push(repair);
    }
    Ok(repairs)
}

pub(super) fn correct_bounds(
    compactor: &Compactor,
    table: &Table,
    problems: Vec<Problem>,
    dry_run: bool,
) -> Result<Vec<Repair>> {
    let (catalog, cancel) = (&compactor.catalog, compactor.cancel());
    let planned = |problem: &Problem| Repair::new(problem.clone(), StepStatus::Planned, "they cover the values");
    if dry_run {
        return Ok(problems.iter().map(planned).collect());
    }
    let definition = catalog.list(table, cancel)?.definition;
    let mut repairs = Vec::new();
    for some in problems.chunks(MOST_CORRECTIONS) {
        let committed = catalog.correct(table, &format!("Correct statistics of {table}"), cancel, |latest| {
            let mut corrections = Vec::new();
            for problem in some {
                match &problem.fault {
                    Fault::FileBounds(file, right) => {
                        corrections.push(Correction::FileStatistics(*file, right.clone()))
                    }
                    Fault::TableBounds { found, whole_at } => {
                        corrections.extend(table_bounds(catalog, &definition, found, *whole_at == Some(latest))?);
                    }
                    _ => {}
                }
            }
            Ok(corrections)
        });
        for problem in some {
            repairs.push(planned(problem).after(committed.clone().map(Some))?);
        }
    }
    Ok(repairs)
}

/// The bounds that were found, if they are of the whole table as it is now. Otherwise the present ones are only widened.
fn table_bounds(
    catalog: &Catalog,
    definition: &Definition,
    found: &Statistics,
    is_whole: bool,
) -> Result<Option<Correction>> {
    let field = found.field;
    let Some(column) = definition.columns.iter().find(|column| column.id == field) else { return Ok(None) };
    let Some((now, has_null)) = catalog.table_bounds(definition.table.id, field)? else { return Ok(None) };
    let present = if is_whole { [&None, &None] } else { [&now.min, &now.max] };
    let [minima, maxima] = [[present[0], &found.min], [present[1], &found.max]];
    let ranks =
        Ranks::of(catalog.connection(), &column.kind, minima.into_iter().chain(maxima).filter_map(Option::as_deref))?;
    let (min, _) = ranks.extremes(minima.into_iter().filter_map(Option::as_deref));
    let (_, max) = ranks.extremes(maxima.into_iter().filter_map(Option::as_deref));
    let bounds = ColumnBounds {
        min: now.min.as_ref().and(min),
        max: now.max.as_ref().and(max),
        has_nan: now.has_nan.map(|has_nan| has_nan || found.has_nan == Some(true)),
        extra: now.extra.clone(),
    };
    let has_null = has_null.map(|has_null| has_null || found.nulls != Some(0));
    Ok(Some(Correction::TableBounds { field, bounds, has_null }))
}
