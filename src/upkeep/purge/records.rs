//! Takes values out of our own tables. A request names its partition, an error can quote a path or a value, and the
//! path of an imported file can hold both. Like snapshots, requests and failures stay whole for `expire_older_than`.

use std::collections::BTreeMap;

use crate::catalog::Catalog;
use crate::model::{Cancel, Queue, Request, Result, State, TableId, Timestamp};
use crate::storage::Storage;
use crate::upkeep::extent::Extent;
use crate::upkeep::rules::Rules;

const ERASED: &str = "(erased by a purge)";

pub fn erase(catalog: &Catalog, extent: &Extent, rules: &Rules, now: Timestamp, cancel: &Cancel) -> Result<()> {
    if !rules.purges(None) && !extent.tables.iter().any(|table| rules.purges(Some(table.id))) {
        return Ok(());
    }
    forget_imports_that_are_gone(catalog, extent, rules, cancel)?;
    let Some(age) = rules.snapshot_age() else { return Ok(()) };
    if catalog.has_queue(cancel)? {
        catalog.change_queue(&State::ALL, cancel, |Queue { now, requests, .. }| {
            let is_old = |request: &Request| end_of(request) != Timestamp::LATEST && now.since(end_of(request)) >= age;
            for request in requests.iter_mut().filter(|request| is_purged(request.work.table, extent, rules)) {
                if is_old(request) {
                    *request = erased(request);
                }
            }
            Ok(())
        })?;
    }
    for (table, failure) in catalog.last_failures(cancel)? {
        if is_purged(table, extent, rules) && failure.reason != ERASED && now.since(failure.at) >= age {
            catalog.reword_failure(table, failure.at, ERASED, cancel)?;
        }
    }
    Ok(())
}

/// For each purged table, the date of its newest record that may hold a value. An open request has `LATEST`.
pub(super) fn unerased(
    catalog: &Catalog,
    extent: &Extent,
    rules: &Rules,
    cancel: &Cancel,
) -> Result<BTreeMap<TableId, Timestamp>> {
    let requests = if catalog.has_queue(cancel)? { catalog.queue(&State::ALL, cancel)?.requests } else { Vec::new() };
    let requests = requests.iter().filter(|request| erased(request) != **request);
    let failures = catalog.last_failures(cancel)?.into_iter().filter(|(_, failure)| failure.reason != ERASED);
    let records = requests
        .map(|request| (request.work.table, end_of(request)))
        .chain(failures.map(|(table, failure)| (table, failure.at)));
    let mut newest = BTreeMap::new();
    for (table, time) in records.filter(|&(table, _)| is_purged(table, extent, rules)) {
        let newest = newest.entry(table).or_insert(time);
        *newest = time.max(*newest);
    }
    Ok(newest)
}

fn forget_imports_that_are_gone(catalog: &Catalog, extent: &Extent, rules: &Rules, cancel: &Cancel) -> Result<()> {
    let storage = Storage::new(catalog.connection())?;
    catalog.for_each_page_of_left_imports(cancel, |mut page| {
        page.retain(|file| extent.includes(extent.table_of(file)) && rules.purges(extent.policy_table_of(file)));
        let paths: Vec<&str> = page.iter().map(|file| file.path.as_str()).collect();
        let gone = page.iter().zip(storage.are_gone(&paths, cancel)?).filter(|&(_, is_gone)| is_gone);
        catalog.forget_files(&Vec::from_iter(gone.map(|(file, _)| file.id)), cancel)
    })
}

fn is_purged(table: TableId, extent: &Extent, rules: &Rules) -> bool {
    extent.includes(extent.table(table)) && rules.purges(Some(table))
}

fn end_of(request: &Request) -> Timestamp {
    if request.state.is_open() { Timestamp::LATEST } else { request.ended.unwrap_or(request.queued) }
}

fn erased(request: &Request) -> Request {
    let mut erased = request.clone();
    erased.work.partition = None;
    erased.error = erased.error.map(|_| ERASED.into());
    erased
}
