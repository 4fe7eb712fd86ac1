//! The checks that open no file: on the catalog's rows and indexes, and for orphans.

use std::time::Duration;

use super::problem::{Fault, Problem, Severity};
use crate::catalog::{Catalog, DanglingRows, MissingIndex, Removal};
use crate::model::{Cancel, Result, Timestamp, size};
use crate::upkeep::extent::Extent;
use crate::upkeep::orphans;

pub fn check_catalog_rows(catalog: &Catalog, extent: &Extent, cancel: &Cancel) -> Result<Vec<Problem>> {
    let mut problems = Vec::new();
    for dangling in catalog.dangling_rows(cancel)? {
        let DanglingRows { table: id, held_in, rows, missing, is_read, removal, .. } = &dangling;
        let table = id.and_then(|id| extent.table(id));
        if !extent.includes(table) {
            continue;
        }
        let id = id.map_or("NULL".into(), |id| id.to_string());
        let what = format!("{rows} row(s) of {held_in} with table_id {id} name {missing}");
        let remedy = match removal {
            Removal::Harmless => "call repair_lake, which deletes them",
            Removal::GivesUpRows => {
                "restore what they name from a backup of the catalog, or give up the rows that they lead to with \
                 repair_lake and drop_unreadable => true"
            }
            Removal::Wrong => "restore what they name from a backup of the catalog",
        };
        let severity = if *is_read { Severity::Error } else { Severity::Warning };
        problems.push(Problem::new(severity, table, what, remedy).of(Fault::Dangling(dangling)));
    }
    Ok(problems)
}

/// Pins belong to the whole lake.
pub fn check_pins(catalog: &Catalog, extent: &Extent, cancel: &Cancel) -> Result<Vec<Problem>> {
    let mut problems = Vec::new();
    if !extent.is_whole_lake {
        return Ok(problems);
    }
    for pin in catalog.pins_in_force(Timestamp::now(), cancel)? {
        // A reader may have moved its pin since it was read.
        if let Some(lost) = catalog.expired_despite(&pin, cancel)?
            && catalog.pins(cancel)?.contains(&pin)
        {
            let what = format!("{pin} is to keep snapshot {lost}, which something else has expired");
            let remedy = "restore the lake from a backup, or move the pin or remove it with unpin_snapshot; CHECKPOINT \
                          and ducklake_expire_snapshots do not know pins, so expire with maintain_lake only";
            problems.push(Problem::new(Severity::Error, None, what, remedy));
        }
    }
    Ok(problems)
}

pub fn check_indexes(catalog: &Catalog, cancel: &Cancel) -> Result<Vec<Problem>> {
    let mut problems = Vec::new();
    for MissingIndex { table, columns, cost, statement } in catalog.missing_indexes(cancel)? {
        let what = format!("PostgreSQL has no index on {table} ({columns}), so {cost}");
        problems.push(Problem::new(Severity::Advice, None, what, statement));
    }
    Ok(problems)
}

pub fn check_orphans(
    catalog: &Catalog,
    extent: &Extent,
    longest_transaction: Duration,
    cancel: &Cancel,
) -> Result<Vec<Problem>> {
    let unnamed = orphans::find(catalog, extent, longest_transaction, Timestamp::now(), cancel)?;
    let mut problems = Vec::new();
    for file in &unnamed.orphans {
        let what = format!("the catalog does not name this file of {}: it is an orphan", size::show(file.size));
        let remedy = "unless another program uses it, remove it with maintain_lake and orphans_older_than";
        problems.push(Problem::new(Severity::Warning, extent.table_at(&file.path), what, remedy).at(&file.path));
    }
    for file in &unnamed.pending {
        let what = "the catalog does not name this file: it is an orphan, unless an open transaction or a running \
                    compaction commits it";
        let remedy = "if it stays, remove it with maintain_lake and orphans_older_than";
        problems.push(Problem::new(Severity::Advice, extent.table_at(&file.path), what, remedy).at(&file.path));
    }
    Ok(problems)
}
