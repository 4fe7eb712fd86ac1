//! Expires old snapshots, the oldest first. Each batch commits together with the removal of what only it needed.

use std::collections::BTreeSet;

use super::extent::Extent;
use super::report::{Done, Report, Step, StepStatus};
use super::rules::Rules;
use crate::catalog::{Catalog, Expirable, ExpiryBatch, FreedFile, Unused, UnusedKind};
use crate::model::{Cancel, Pin, Result, RetainedSnapshots, SnapshotId, Timestamp, span};

const SNAPSHOTS_PER_BATCH: usize = 50_000;
const FILES_PER_BATCH: usize = 10_000;
/// The catalog tables of inlined rows and deletes that a batch may drop or change. To drop one, PostgreSQL takes about
/// five locks, and by default all its sessions share room for 6,400.
const INLINED_TABLES_PER_BATCH: usize = 400;

pub fn run(catalog: &Catalog, extent: &Extent, rules: &Rules, dry_run: bool, cancel: &Cancel) -> Result<Vec<Report>> {
    if !extent.is_whole_lake {
        let reason =
            "expiry is lake-wide, so it was left out of this call; call maintain_lake without a table or schema";
        return Ok(vec![Report::skipped(Step::Expire, reason)]);
    }
    let mut expired = 0;
    while let Some(plan) = Plan::make(catalog, rules, cancel)? {
        if dry_run {
            return Ok(vec![plan.report(StepStatus::Planned, plan.retained.count() - plan.kept.count())]);
        }
        if plan.carry_out(catalog, &mut expired, cancel)? {
            return Ok(vec![plan.report(StepStatus::Expired, expired)]);
        }
    }
    let reason = "expiry is off; to turn it on, give expire_older_than or store it with set_compaction_policy";
    Ok(vec![Report::skipped(Step::Expire, reason)])
}

/// The files that an expiry of the whole lake would schedule for deletion now. It changes nothing.
pub fn files_to_free(catalog: &Catalog, rules: &Rules, cancel: &Cancel) -> Result<Vec<FreedFile>> {
    match Plan::make(catalog, rules, cancel)? {
        Some(plan) => catalog.freed_files(&plan.unused, cancel),
        None => Ok(Vec::new()),
    }
}

struct Plan {
    retained: RetainedSnapshots,
    expirable: Expirable,
    /// The snapshots that are left afterwards.
    kept: RetainedSnapshots,
    /// Also what an earlier call, which was stopped, has left.
    unused: Vec<Unused>,
    /// Such as `older than expire_older_than (7 days)`.
    older: String,
    /// Those that keep a snapshot which is old enough.
    pins: Vec<Pin>,
}

impl Plan {
    /// `None` where expiry is off.
    fn make(catalog: &Catalog, rules: &Rules, cancel: &Cancel) -> Result<Option<Self>> {
        let Some(age) = rules.snapshot_age() else { return Ok(None) };
        let setting = if age == rules.longest_transaction() { "longest_transaction" } else { "expire_older_than" };
        let older = format!("older than {setting} ({})", span::show(age));
        let first_young = catalog.first_snapshot_after(Timestamp::now().minus(age), cancel)?;

        let mut pins = catalog.pins_in_force(cancel)?;
        pins.retain(|pin| pin.snapshot < first_young);
        let limit = pins.iter().find(|pin| pin.changes).map_or(first_young, |pin| pin.snapshot);
        let spared: BTreeSet<SnapshotId> = pins.iter().map(|pin| pin.snapshot).collect();

        let retained = catalog.retained_snapshots(cancel)?;
        let kept = retained.after_expiry(limit, &spared);
        let unused = catalog.unused(&kept, limit, cancel)?;
        Ok(Some(Self { retained, expirable: Expirable { limit, spared }, kept, unused, older, pins }))
    }

    /// Adds to `expired`. False if a new pin has outdated the plan.
    fn carry_out(&self, catalog: &Catalog, expired: &mut u64, cancel: &Cancel) -> Result<bool> {
        if self.retained == self.kept && self.unused.is_empty() {
            return Ok(true);
        }
        catalog.note_ended_imports(cancel)?;
        let mut first = self.retained.oldest().min(self.expirable.limit);
        let mut unused = self.unused.as_slice();
        while first < self.expirable.limit || !unused.is_empty() {
            cancel.check()?;
            let batch = self.next_batch(first, unused);
            let Some(count) = catalog.expire(&batch, cancel)? else { return Ok(false) };
            *expired += count;
            first = batch.expirable.limit;
            unused = &unused[batch.unused.len()..];
        }
        catalog.delete_unused_inlined_rows(self.expirable.limit, cancel)?;
        catalog.fold_expired_changes(self.expirable.limit, cancel)?;
        Ok(true)
    }

    /// Where one snapshot has ended more than a batch holds, the rest follows in the next ones.
    fn next_batch<'a>(&self, first: SnapshotId, unused: &'a [Unused]) -> ExpiryBatch<'a> {
        let furthest = self.retained.iter_from(first).nth(SNAPSHOTS_PER_BATCH);
        let mut limit = furthest.map_or(self.expirable.limit, |furthest| furthest.min(self.expirable.limit));
        let due = &unused[..unused.partition_point(|unused| unused.from <= limit)];
        let taken = &due[..count_that_fits(due)];
        if let Some(last) = taken.last().filter(|_| taken.len() < due.len()) {
            limit = last.from.max(first);
        }
        ExpiryBatch { first, expirable: Expirable { limit, spared: self.expirable.spared.clone() }, unused: taken }
    }

    fn report(&self, status: StepStatus, snapshots: u64) -> Report {
        let Self { older, expirable: Expirable { limit, .. }, .. } = self;
        let mut report = match (snapshots, self.kept.oldest() < *limit || !self.pins.is_empty()) {
            (0, false) => Report::skipped(Step::Expire, format!("no snapshot but the latest is {older}")),
            (0, true) => Report::skipped(Step::Expire, format!("the snapshots that are {older} must stay")),
            _ => {
                let reason = format!("{snapshots} snapshot(s) before snapshot {limit} are {older}");
                let done = Done { snapshots_expired: snapshots, ..Done::default() };
                Report { done, ..Report::new(Step::Expire, None, status, reason) }
            }
        };
        if !self.pins.is_empty() {
            let pins: Vec<String> = self.pins.iter().map(Pin::to_string).collect();
            report.reason += &format!("; kept by {}", pins.join(", "));
        }
        report
    }
}

/// How many of the first of these one batch can remove.
fn count_that_fits(unused: &[Unused]) -> usize {
    let mut files = 0;
    let mut with_inlined_deletes = BTreeSet::new();
    let mut tables_of_inlined_rows = 0;
    let fits = |Unused { table, kind, .. }: &&Unused| {
        with_inlined_deletes.insert(*table);
        match kind {
            UnusedKind::DataFile(_) | UnusedKind::DeleteFile(_) => files += 1,
            UnusedKind::InlinedRows(_) => tables_of_inlined_rows += 1,
            UnusedKind::Table => {}
        }
        files <= FILES_PER_BATCH && with_inlined_deletes.len() + tables_of_inlined_rows <= INLINED_TABLES_PER_BATCH
    };
    unused.iter().take_while(fits).count()
}
