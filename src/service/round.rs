//! One round of a compactor: flush, initiate, work, clean. The flush and the cleaner are the steps of upkeep.

use std::collections::BTreeSet;

use super::process::CompactorProcess;
use super::table_cache::{CachedTable, TableCache};
use super::{events, history, initiator};
use crate::catalog::{Catalog, Scope};
use crate::compact::Compactor;
use crate::model::{Cancel, Error, Queue, Request, RequestId, Result, State, Table, Timestamp};
use crate::upkeep::cleanup::Planned;
use crate::upkeep::{Caller, Extent, Report, Rules, Step, StepStatus, Upkeep};

/// What a run has done, for its caller.
#[derive(Default)]
pub struct RunSummary {
    /// The requests that it took, as they are at its end.
    pub requests: Vec<Request>,
    /// What else is wrong: steps that failed, and work that is held back after failures.
    pub failures: BTreeSet<String>,
}

/// The initiator's and the cleaner's part of one round.
pub(super) struct Round<'a> {
    process: &'a CompactorProcess,
    compactor: Compactor,
    /// The open requests, read before the policies.
    open: Queue,
    rules: Rules,
    extent: Extent,
    cache: TableCache,
    failures: BTreeSet<String>,
}

impl<'a> Round<'a> {
    /// Reads the queue, the policies and the tables, as of one moment.
    pub fn open(process: &'a CompactorProcess, catalog: Catalog, now: Timestamp, cancel: &Cancel) -> Result<Self> {
        let mut compactor = Compactor::new(catalog, process.options.clone(), cancel.clone())?;
        let catalog = &compactor.catalog;
        let mut cache = TableCache::take(&process.attachment, now);
        let (open, changes, rules, tables) = catalog.read_together(cancel, || {
            let open = catalog.queue(&State::OPEN, cancel)?;
            let changes = cache.changes(catalog, cancel)?;
            Ok((open, changes, read_rules(process, &compactor)?, compactor.all_tables(&Scope::default())?))
        })?;
        let mut enabled = tables.clone();
        enabled.retain(|table| rules.looks_after(table));
        cache.update(changes, enabled, &rules.resolver);
        compactor.options.resolver = rules.resolver.clone();
        let extent = Extent::new(tables, true);
        Ok(Self { process, compactor, open, rules, extent, cache, failures: BTreeSet::new() })
    }

    /// What comes before the workers.
    pub fn prepare(&mut self, now: Timestamp) -> Result<()> {
        if self.process.settings.cleaner {
            let reports = self.upkeep().before_compaction(!self.cache.has_repaired)?;
            self.cache.has_repaired |=
                self.rules.resolver.stored.by_owner.values().any(|stated| stated.repair == Some(true));
            self.note(&reports);
            self.flush()?;
        }
        if self.process.settings.initiator {
            self.failures.extend(initiator::initiate(&self.compactor, &self.open, &mut self.cache, now)?);
        }
        Ok(())
    }

    /// Whether the workers have any reason to look at the queue.
    pub fn may_have_requests(&self) -> bool {
        !self.open.requests.is_empty() || self.cache.due().next().is_some()
    }

    /// What comes after the workers. Files that cannot be removed are an error.
    pub fn finish(mut self, taken: &BTreeSet<RequestId>, now: Timestamp) -> Result<RunSummary> {
        let mut reports = Vec::new();
        if self.process.settings.cleaner {
            if !taken.is_empty() {
                // The workers may have taken long enough for a policy to change.
                self.rules = read_rules(self.process, &self.compactor)?;
            }
            reports = self.clean(now)?;
        }
        // The history is long, and needs trimming only once it has grown. Its age is seen to when the cache lapses.
        let mut requests = Vec::new();
        if !taken.is_empty() || self.cache.trimmed_at != Some(self.open.last_id) {
            requests = self.compactor.catalog.change_queue(&State::ALL, self.compactor.cancel(), |queue| {
                let of_this_run =
                    queue.requests.iter().filter(|request| taken.contains(&request.id)).cloned().collect();
                history::trim(queue, |table| self.extent.table(table).is_some());
                Ok(of_this_run)
            })?;
            self.cache.trimmed_at = Some(self.open.last_id);
        }
        self.cache.keep();
        match reports.iter().find(|report| report.step == Step::Cleanup && report.status == StepStatus::Failed) {
            Some(report) => Err(Error::Lake(format!("the cleaner {}", report.reason))),
            None => Ok(RunSummary { requests, failures: self.failures }),
        }
    }

    /// It comes before the initiator, which then finds the flushed files.
    fn flush(&mut self) -> Result<()> {
        let may_be_due =
            |cached: &&CachedTable| cached.may_need_flush && self.rules.flush_threshold(cached.table.id).is_some();
        let tables: Vec<Table> =
            self.cache.tables.values().filter(may_be_due).map(|cached| cached.table.clone()).collect();
        if tables.is_empty() {
            return Ok(());
        }
        let mut reports = self.upkeep().flush(&tables)?;
        self.note(&reports);
        reports.retain(|report| matches!(report.status, StepStatus::Conflict | StepStatus::Failed));
        for cached in self.cache.tables.values_mut() {
            let is_about_it = |report: &Report| report.table.as_ref().is_none_or(|table| table.id == cached.table.id);
            cached.may_need_flush = cached.may_need_flush && reports.iter().any(is_about_it);
        }
        Ok(())
    }

    fn clean(&mut self, now: Timestamp) -> Result<Vec<Report>> {
        let with_orphans = self.rules.is_time_for_orphans(self.cache.orphans_listed, now);
        if with_orphans {
            self.cache.orphans_listed = Some(now);
        }
        let reports = self.upkeep().after_compaction(&Planned::default(), with_orphans)?;
        self.note(&reports);
        let (catalog, cancel) = (&self.compactor.catalog, self.compactor.cancel());
        catalog.forget_removed(cancel)?;
        mark_cleaned(catalog, cancel)?;
        Ok(reports)
    }

    fn upkeep(&self) -> Upkeep<'_> {
        Upkeep { compactor: &self.compactor, extent: &self.extent, rules: &self.rules, dry_run: false }
    }

    /// Logs the reports, and keeps the failures for the caller.
    fn note(&mut self, reports: &[Report]) {
        events::reports(&self.compactor.catalog, reports);
        let failed = reports.iter().filter(|report| report.status == StepStatus::Failed);
        self.failures.extend(failed.map(Report::to_string));
    }
}

fn read_rules(process: &CompactorProcess, compactor: &Compactor) -> Result<Rules> {
    let arguments = process.options.resolver.arguments.clone();
    Rules::read(&compactor.catalog, Caller::Unattended, arguments, compactor.cancel())
}

/// Ends the requests whose replaced files are all gone.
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
