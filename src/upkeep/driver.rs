//! The steps of upkeep in their order, for `maintain_lake` and the unattended compactor alike.

use std::collections::BTreeSet;

use super::cleanup::Planned;
use super::extent::Extent;
use super::repair::{self, RepairSettings};
use super::report::{Report, Step, StepStatus};
use super::rules::{Caller, Rules};
use super::{cleanup, expire, expire_rows, flush, orphans, purge};
use crate::compact::{Compaction, Compactor};
use crate::model::{FileId, Outcome, PolicyOwner, Result, Table};

/// One upkeep of a lake, or of a part of it. A step that fails gives a report, and the later ones still run.
pub struct Upkeep<'a> {
    pub compactor: &'a Compactor,
    pub extent: &'a Extent,
    pub rules: &'a Rules,
    pub dry_run: bool,
}

impl Upkeep<'_> {
    /// Every step. A major compaction leaves files that only expiry frees, so the compaction comes first.
    pub fn run(&self, compaction: Compaction) -> Result<(Vec<Report>, Vec<Outcome>)> {
        let mut reports = self.before_compaction(true)?;
        let ended: BTreeSet<FileId> = reports.iter().flat_map(|report| &report.ends).copied().collect();
        let mut planned = Planned { ends: ended.iter().copied().collect(), replaces: Vec::new() };
        let compaction = Compaction { ended, ..compaction };
        let (of_flush, outcomes) = flush::run_with(self.compactor, compaction, &self.extent.tables, self.rules)?;
        reports.extend(of_flush);
        if outcomes.is_empty() {
            reports.push(Report::skipped(Step::Compact, "no table's policy finds anything due"));
        }
        for outcome in &outcomes {
            planned.ends.extend(&outcome.ends);
            planned.replaces.extend(&outcome.replaces);
        }
        reports.extend(self.after_compaction(&planned, true)?);
        Ok((reports, outcomes))
    }

    /// The steps that come first, so that no file is compacted which is broken or about to end.
    pub fn before_compaction(&self, with_repair: bool) -> Result<Vec<Report>> {
        let Self { compactor, extent, rules, dry_run } = *self;
        let mut reports = if with_repair { self.repair()? } else { Vec::new() };
        reports
            .extend(Step::ExpireRows.attempt(|now| expire_rows::run(compactor, &extent.tables, rules, dry_run, now))?);
        Ok(reports)
    }

    /// For the tables that have `repair`. It reads no page that seems sound, and gives up no row.
    fn repair(&self) -> Result<Vec<Report>> {
        let Self { compactor, extent, rules, dry_run } = *self;
        let is_asked_for = |table: &&Table| rules.looks_after(table) && rules.settings(Some(table.id)).repair;
        let tables: Vec<Table> = extent.tables.iter().filter(is_asked_for).cloned().collect();
        if tables.is_empty() {
            return Ok(Vec::new());
        }
        let is_whole_lake = extent.is_whole_lake && tables.len() == extent.tables.len();
        let extent = Extent::new(tables, is_whole_lake);
        Step::Repair.attempt(|_| {
            let mut reports = Vec::new();
            for repair in repair::run(compactor, &extent, RepairSettings { dry_run, ..RepairSettings::default() })? {
                let table = repair.problem.table_id.and_then(|id| extent.table(id));
                reports.push(Report::new(Step::Repair, table, repair.status, repair.to_string()));
            }
            Ok(reports)
        })
    }

    /// The flush of these tables alone, for a caller that leaves compaction to workers.
    pub fn flush(&self, tables: &[Table]) -> Result<Vec<Report>> {
        Step::Flush.attempt(|_| flush::run(self.compactor, tables, self.rules))
    }

    /// The steps that follow compaction. A dry run counts on what the earlier ones have `planned`.
    pub fn after_compaction(&self, planned: &Planned, with_orphans: bool) -> Result<Vec<Report>> {
        let Self { compactor, extent, rules, dry_run } = *self;
        let (catalog, cancel) = (&compactor.catalog, compactor.cancel());
        // A compactor comes here in every round, so it spares the steps that cannot have anything new to do or say.
        let is_by_hand = rules.caller == Caller::ByHand;

        let mut reports = Step::Expire.attempt(|_| self.tidy_policies())?;
        reports.extend(Step::Expire.attempt(|now| expire::run(catalog, extent, rules, dry_run, now, cancel))?);
        if !dry_run && (is_by_hand || reports.iter().any(|report| report.status == StepStatus::Expired)) {
            let tables: Vec<Table> = extent.tables.iter().filter(|table| rules.looks_after(table)).cloned().collect();
            reports.extend(Step::Expire.attempt(|_| purge::bounds::run(compactor, &tables, rules))?);
            let erase_records = |now| purge::records::erase(catalog, extent, rules, now, cancel).map(|()| Vec::new());
            reports.extend(Step::Expire.attempt(erase_records)?);
        }
        reports.extend(Step::Cleanup.attempt(|now| match dry_run {
            true => cleanup::forecast(catalog, extent, rules, planned, now, cancel),
            false => cleanup::run(catalog, extent, rules, now, cancel),
        })?);
        if reports.iter().any(|report| report.status.has_changed_the_lake()) {
            reports.extend(Step::Cleanup.attempt(|_| self.tidy_policies())?);
        }
        if !dry_run && (is_by_hand || reports.iter().any(|report| report.status == StepStatus::Removed)) {
            reports.extend(Step::Cleanup.attempt(|_| catalog.trim_journal(cancel).map(|()| Vec::new()))?);
        }
        if with_orphans {
            reports.extend(Step::Orphans.attempt(|now| orphans::run(catalog, extent, rules, dry_run, now, cancel))?);
        }
        if is_by_hand {
            reports.extend(Step::Cleanup.attempt(|now| purge::retained::run(catalog, extent, rules, now, cancel))?);
        }
        Ok(reports)
    }

    /// Before expiry it stores the renames that expiry would erase. Afterwards it deletes the policies of what is gone.
    fn tidy_policies(&self) -> Result<Vec<Report>> {
        if !self.dry_run && self.rules.resolver.stored.by_owner.keys().any(|&owner| owner != PolicyOwner::Lake) {
            self.compactor.catalog.tidy_policies(self.compactor.cancel())?;
        }
        Ok(Vec::new())
    }
}
