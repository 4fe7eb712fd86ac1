//! Expires old snapshots, the oldest first. Each batch commits together with the removal of what only it needed.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::{Datelike, NaiveDate};

use super::extent::Extent;
use super::report::{Done, Report, Step, StepStatus};
use super::rules::Rules;
use crate::catalog::{Catalog, Expirable, ExpiryBatch, FreedFile, Unused, UnusedKind};
use crate::model::{Cancel, Result, RetainedSnapshots, Settings, SnapshotId, Timestamp, span};

const SNAPSHOTS_PER_BATCH: usize = 50_000;
const FILES_PER_BATCH: usize = 10_000;
/// PostgreSQL takes a lock to change a table's inlined deletes, and by default its sessions share room for 6,400.
const TABLES_PER_BATCH: usize = 1000;
/// It takes about five to drop a catalog table of inlined rows or deletes.
const DROPS_PER_BATCH: usize = 400;
const MOST_KEEPERS_NAMED: usize = 10;
const MICROS_PER_DAY: i64 = 24 * 3600 * 1_000_000;

pub fn run(
    catalog: &Catalog,
    extent: &Extent,
    rules: &Rules,
    dry_run: bool,
    now: Timestamp,
    cancel: &Cancel,
) -> Result<Vec<Report>> {
    if !extent.is_whole_lake {
        let reason =
            "expiry is lake-wide, so it was left out of this call; call maintain_lake without a table or schema";
        return Ok(vec![Report::skipped(Step::Expire, reason)]);
    }
    let mut expired = 0;
    while let Some(plan) = Plan::make(catalog, rules, now, cancel)? {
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
pub fn files_to_free(catalog: &Catalog, rules: &Rules, now: Timestamp, cancel: &Cancel) -> Result<Vec<FreedFile>> {
    match Plan::make(catalog, rules, now, cancel)? {
        Some(plan) => catalog.freed_files(&plan.unused, cancel),
        None => Ok(Vec::new()),
    }
}

/// The newest of the present snapshots that an expiry would keep, were there a further commit before it.
pub fn last_to_outlast_a_commit(
    catalog: &Catalog,
    rules: &Rules,
    now: Timestamp,
    cancel: &Cancel,
) -> Result<Option<SnapshotId>> {
    const NEXT: SnapshotId = SnapshotId(i64::MAX);
    let settings = rules.settings(None);
    if rules.snapshot_age() != Some(Duration::ZERO) || settings.keep_last > 1 {
        return Ok(Some(NEXT));
    }
    let mut days = vec![(now.0.div_euclid(MICROS_PER_DAY), NEXT)];
    days.extend(catalog.last_snapshots_of_days(cancel)?);
    days.dedup_by_key(|(day, _)| *day);
    let mut expirable = Expirable { limit: NEXT, spared: BTreeSet::new() };
    spare_by_dates(&settings, days, &mut expirable);
    let pins = catalog.pins_in_force(now, cancel)?;
    Ok(pins.iter().map(|pin| if pin.changes { NEXT } else { pin.snapshot }).chain(expirable.spared).max())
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
    /// The settings and the pins that keep a snapshot which is old enough.
    keepers: Vec<String>,
}

impl Plan {
    /// `None` where expiry is off.
    fn make(catalog: &Catalog, rules: &Rules, now: Timestamp, cancel: &Cancel) -> Result<Option<Self>> {
        let Some(age) = rules.snapshot_age() else { return Ok(None) };
        let setting = if age == rules.longest_transaction() { "longest_transaction" } else { "expire_older_than" };
        let older = format!("older than {setting} ({})", span::show(age));
        let first_young = catalog.first_snapshot_after(now.minus(age), cancel)?;
        let retained = catalog.retained_snapshots(cancel)?;

        let mut expirable = Expirable { limit: first_young, spared: BTreeSet::new() };
        let mut keepers = spare_by_counts(catalog, &rules.settings(None), &retained, &mut expirable, cancel)?;
        for pin in catalog.pins_in_force(now, cancel)?.iter().filter(|pin| pin.snapshot < first_young) {
            expirable.spared.insert(pin.snapshot);
            if pin.changes {
                expirable.limit = expirable.limit.min(pin.snapshot);
            }
            keepers.push(pin.to_string());
        }
        let kept = retained.after_expiry(expirable.limit, &expirable.spared);
        let unused = catalog.unused(&kept, expirable.limit, cancel)?;
        Ok(Some(Self { retained, expirable, kept, unused, older, keepers }))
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
        let Self { older, expirable: Expirable { limit, .. }, keepers, .. } = self;
        let mut named = keepers[..keepers.len().min(MOST_KEEPERS_NAMED)].join(", ");
        if keepers.len() > MOST_KEEPERS_NAMED {
            named += &format!(" and {} more", keepers.len() - MOST_KEEPERS_NAMED);
        }
        let expired = format!("{snapshots} snapshot(s) before snapshot {limit} are {older}");
        let (status, reason) = match (snapshots, keepers.is_empty()) {
            (0, true) => (StepStatus::Skipped, format!("no snapshot but the latest is {older}")),
            (0, false) => (StepStatus::Skipped, format!("the snapshots that are {older} are kept by {named}")),
            (_, true) => (status, expired),
            (_, false) => (status, format!("{expired}; others are kept by {named}")),
        };
        let done = Done { snapshots_expired: snapshots, ..Done::default() };
        Report { done, ..Report::new(Step::Expire, None, status, reason) }
    }
}

/// Spares what `keep_last`, `keep_daily` and `keep_monthly` keep, and names those of them that keep an old snapshot.
fn spare_by_counts(
    catalog: &Catalog,
    settings: &Settings,
    retained: &RetainedSnapshots,
    expirable: &mut Expirable,
    cancel: &Cancel,
) -> Result<Vec<String>> {
    let mut keepers = Vec::new();
    let first_of_latest = retained.first_of_latest(settings.keep_last);
    if first_of_latest < expirable.limit {
        expirable.limit = first_of_latest;
        keepers.push("keep_last".into());
    }
    if settings.keep_daily > 0 || settings.keep_monthly > 0 {
        keepers.extend(spare_by_dates(settings, catalog.last_snapshots_of_days(cancel)?, expirable));
    }
    Ok(keepers)
}

/// `days` has the last snapshot of each, the latest first.
fn spare_by_dates(settings: &Settings, days: Vec<(i64, SnapshotId)>, expirable: &mut Expirable) -> Vec<String> {
    let mut keepers = Vec::new();
    let month = |day: i64| NaiveDate::from_epoch_days(day.try_into().ok()?).map(|date| (date.year(), date.month()));
    let mut months = days.clone();
    months.dedup_by_key(|(day, _)| month(*day));
    for (setting, count, periods) in
        [("keep_daily", settings.keep_daily, days), ("keep_monthly", settings.keep_monthly, months)]
    {
        let latest = periods.into_iter().take(count.try_into().unwrap_or(usize::MAX));
        let old: Vec<SnapshotId> = latest.map(|(_, last)| last).filter(|&last| last < expirable.limit).collect();
        if !old.is_empty() {
            keepers.push(setting.into());
        }
        expirable.spared.extend(old);
    }
    keepers
}

/// How many of the first of these one batch can remove.
fn count_that_fits(unused: &[Unused]) -> usize {
    let mut files = 0;
    let mut tables = BTreeSet::new();
    let mut drops = 0;
    let fits = |Unused { table, kind, .. }: &&Unused| {
        tables.insert(*table);
        match kind {
            UnusedKind::DataFile(_) | UnusedKind::DeleteFile(_) => files += 1,
            UnusedKind::InlinedRows(_) | UnusedKind::Table => drops += 1,
        }
        files <= FILES_PER_BATCH && tables.len() <= TABLES_PER_BATCH && drops <= DROPS_PER_BATCH
    };
    unused.iter().take_while(fits).count()
}
