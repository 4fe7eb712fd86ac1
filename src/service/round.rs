//! The order of a round: flush, initiate, work, clean.

use std::collections::BTreeSet;

use super::member::Member;
use super::memory::Memory;
use super::{cleaner, history, initiator};
use crate::catalog::{Catalog, Scope};
use crate::compact::Compactor;
use crate::model::{Cancel, Error, Queue, Request, RequestId, Result, State};
use crate::upkeep::{Caller, Extent, Report, Rules, Step, StepStatus};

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
    member: &'a Member,
    compactor: Compactor,
    /// The open requests, read before the policies.
    open: Queue,
    rules: Rules,
    extent: Extent,
    memory: Memory,
    failures: BTreeSet<String>,
}

impl<'a> Round<'a> {
    pub fn open(member: &'a Member, catalog: Catalog, cancel: &Cancel) -> Result<Self> {
        let mut compactor = Compactor::new(catalog, member.options.clone(), cancel.clone())?;
        let catalog = &compactor.catalog;
        let mut memory = Memory::take(&member.attachment);
        let (open, news, rules, tables) = catalog.read_together(cancel, || {
            let open = catalog.queue(&State::OPEN, cancel)?;
            let news = memory.news(catalog, cancel)?;
            Ok((open, news, read_rules(member, &compactor)?, compactor.all_tables(&Scope::default())?))
        })?;
        let mut enabled = tables.clone();
        enabled.retain(|table| table.flag("auto_compact") != Some(false) && rules.settings(Some(table.id)).enabled);
        memory.update(news, enabled, &rules.resolver);
        compactor.options.resolver = rules.resolver.clone();
        let extent = Extent::new(tables, true);
        Ok(Self { member, compactor, open, rules, extent, memory, failures: BTreeSet::new() })
    }

    /// What comes before the workers.
    pub fn prepare(&mut self) -> Result<()> {
        if self.member.settings.cleaner {
            let reports = cleaner::flush(&self.compactor, &self.rules, &mut self.memory)?;
            self.note_failures(&reports);
        }
        if self.member.settings.initiator {
            self.failures.extend(initiator::initiate(&self.compactor, &self.open, &mut self.memory)?);
        }
        Ok(())
    }

    pub fn may_have_requests(&self) -> bool {
        !self.open.requests.is_empty() || self.memory.due().next().is_some()
    }

    /// What comes after the workers. Files that cannot be removed are an error.
    pub fn finish(mut self, taken: &BTreeSet<RequestId>) -> Result<RunSummary> {
        let catalog = &self.compactor.catalog;
        let cancel = self.compactor.cancel();
        let mut reports = Vec::new();
        if self.member.settings.cleaner {
            if !taken.is_empty() {
                // The workers may have taken long enough for a policy to change.
                self.rules = read_rules(self.member, &self.compactor)?;
            }
            reports = cleaner::clean(&self.compactor, &self.extent, &self.rules, &mut self.memory)?;
        }
        // The history is long, and needs trimming only once it has grown. Its age is seen to when the memory lapses.
        let mut requests = Vec::new();
        if !taken.is_empty() || self.memory.trimmed_at != Some(self.open.last_id) {
            requests = catalog.change_queue(&State::ALL, cancel, |queue| {
                let of_this_run =
                    queue.requests.iter().filter(|request| taken.contains(&request.id)).cloned().collect();
                history::trim(queue);
                Ok(of_this_run)
            })?;
            self.memory.trimmed_at = Some(self.open.last_id);
        }
        self.note_failures(&reports);
        self.memory.keep();
        match reports.iter().find(|report| report.step == Step::Cleanup && report.status == StepStatus::Failed) {
            Some(report) => Err(Error::Lake(format!("the cleaner {}", report.reason))),
            None => Ok(RunSummary { requests, failures: self.failures }),
        }
    }

    fn note_failures(&mut self, reports: &[Report]) {
        let failed = reports.iter().filter(|report| report.status == StepStatus::Failed);
        self.failures.extend(failed.map(Report::to_string));
    }
}

fn read_rules(member: &Member, compactor: &Compactor) -> Result<Rules> {
    let arguments = member.options.resolver.arguments.clone();
    Rules::read(&compactor.catalog, Caller::Unattended, arguments, compactor.cancel())
}
