//! The steps of upkeep, where the stored policy sets them. Files that compactions have replaced are always removed.

use std::time::{Duration, Instant};

use super::events;
use super::memory::Memory;
use crate::catalog::Catalog;
use crate::compact::Compactor;
use crate::model::{Cancel, PolicyOwner, Result, State, Table};
use crate::upkeep::{Extent, Report, Rules, Step, StepStatus, cleanup, expire, flush, orphans, purge};

/// Listing a lake's storage is costly, so orphans are looked for this often, or as often as one can come of age.
const ORPHAN_PAUSE: Duration = Duration::from_secs(3600);

/// It comes before the initiator, which then finds the flushed files.
pub(super) fn flush(compactor: &Compactor, rules: &Rules, memory: &mut Memory) -> Result<Vec<Report>> {
    let mut tables: Vec<Table> = Vec::new();
    for seen in memory.tables.values() {
        if seen.may_need_flush && rules.flush_threshold(seen.table.id).is_some() {
            tables.push(seen.table.clone());
        }
    }
    if tables.is_empty() {
        return Ok(Vec::new());
    }
    let reports = Step::Flush.attempt(|| flush::run(compactor, &tables, rules))?;
    let unfinished: Vec<&Report> =
        reports.iter().filter(|report| matches!(report.status, StepStatus::Conflict | StepStatus::Failed)).collect();
    for seen in memory.tables.values_mut() {
        let is_about_it = |report: &&Report| report.table.as_ref().is_none_or(|table| table.id == seen.table.id);
        seen.may_need_flush = seen.may_need_flush && unfinished.iter().any(is_about_it);
    }
    events::reports(&compactor.catalog, &reports);
    Ok(reports)
}

/// The steps that follow compaction.
pub(super) fn clean(compactor: &Compactor, extent: &Extent, rules: &Rules, memory: &mut Memory) -> Result<Vec<Report>> {
    let (catalog, cancel) = (&compactor.catalog, compactor.cancel());
    let mut reports = Vec::new();
    if rules.resolver.stored.by_owner.keys().any(|&owner| owner != PolicyOwner::Lake) {
        reports = Step::Expire.attempt(|| catalog.tidy_policies(cancel).map(|()| Vec::new()))?;
    }
    reports.extend(Step::Expire.attempt(|| expire::run(catalog, extent, rules, false, cancel))?);
    if reports.iter().any(|report| report.status == StepStatus::Expired) {
        let enabled: Vec<Table> = memory.tables.values().map(|seen| seen.table.clone()).collect();
        reports.extend(Step::Expire.attempt(|| purge::bounds::run(compactor, &enabled, rules))?);
    }
    reports.extend(Step::Cleanup.attempt(|| cleanup::run(catalog, extent, rules, false, cancel))?);
    if let Some(age) = rules.orphan_age()
        && memory.orphans_listed.is_none_or(|listed| listed.elapsed() >= age.min(ORPHAN_PAUSE))
    {
        memory.orphans_listed = Some(Instant::now());
        reports.extend(Step::Orphans.attempt(|| orphans::run(catalog, extent, rules, false, cancel))?);
    }
    events::reports(catalog, &reports);
    catalog.forget_removed(cancel)?;
    mark_cleaned(catalog, cancel)?;
    Ok(reports)
}

fn mark_cleaned(catalog: &Catalog, cancel: &Cancel) -> Result<()> {
    let cleaned = catalog.change_queue(&[State::ReadyForCleaning], cancel, |queue| {
        let mut cleaned = Vec::new();
        if queue.requests.is_empty() {
            return Ok(cleaned);
        }
        let waiting = catalog.requests_with_freed_files(cancel)?;
        for request in queue.requests.iter_mut().filter(|request| !waiting.contains(&request.id)) {
            request.state = State::Succeeded;
            request.cleaned = Some(queue.now);
            cleaned.push(request.clone());
        }
        Ok(cleaned)
    })?;
    events::changed(catalog, &cleaned);
    Ok(())
}
