//! Expires old snapshots, the oldest first, in batches that each commit.

use super::extent::Extent;
use super::report::{Done, Report, Step, StepStatus};
use super::rules::Rules;
use crate::catalog::Catalog;
use crate::model::{Cancel, Error, Result, SnapshotId, Timestamp, span};

/// DuckLake holds the files that one expiry frees in memory, several times over.
const FILES_PER_BATCH: u64 = 10_000;
const SNAPSHOTS_PER_TRANSACTION: i64 = 20_000;

pub fn run(catalog: &Catalog, extent: &Extent, rules: &Rules, dry_run: bool, cancel: &Cancel) -> Result<Vec<Report>> {
    if !extent.is_whole_lake {
        let reason =
            "expiry is lake-wide, so it was left out of this call; call maintain_lake without a table or schema";
        return Ok(vec![Report::skipped(Step::Expire, reason)]);
    }
    let Some(age) = rules.snapshot_age() else {
        let reason = "expiry is off; to turn it on, give expire_older_than or store it with set_compaction_policy";
        return Ok(vec![Report::skipped(Step::Expire, reason)]);
    };
    let limit = if age == rules.longest_transaction() { "longest_transaction" } else { "expire_older_than" };
    let older = format!("older than {limit} ({})", span::show(age));
    let expirable = catalog.expirable(Timestamp::now().minus(age), cancel)?;
    if expirable.count == 0 {
        return Ok(vec![Report::skipped(Step::Expire, format!("no snapshot but the latest is {older}"))]);
    }
    if !dry_run {
        catalog.require_ducklake("expire snapshots")?;
        expire_before(catalog, expirable.first_kept, cancel)?;
    }
    let status = if dry_run { StepStatus::Planned } else { StepStatus::Expired };
    let reason = format!("{} snapshot(s) before snapshot {} are {older}", expirable.count, expirable.first_kept);
    let done = Done { snapshots_expired: expirable.count, ..Done::default() };
    Ok(vec![Report { done, ..Report::new(Step::Expire, None, status, reason) }])
}

/// DuckLake decides what an expiry frees. But its time grows with the snapshots that it is given times the lake's
/// tables, so it is given only the last of each batch, and we delete the rows of the others. That last one goes last:
/// after a crash it is still there, and so the next call has DuckLake free what the others needed.
fn expire_before(catalog: &Catalog, first_kept: SnapshotId, cancel: &Cancel) -> Result<()> {
    let mut expired = None;
    while let Some(last) = catalog.end_of_expiry_batch(first_kept, FILES_PER_BATCH, cancel)? {
        if expired == Some(last) {
            return Err(Error::Lake(format!("DuckLake did not expire snapshot {last}")));
        }
        let mut first = catalog.oldest_snapshot(cancel)?;
        while first < last {
            cancel.check()?;
            let end = last.min(SnapshotId(first.0.saturating_add(SNAPSHOTS_PER_TRANSACTION)));
            catalog.delete_snapshot_rows(first, end, cancel)?;
            first = end;
        }
        catalog.expire_snapshot(last, cancel)?;
        expired = Some(last);
    }
    Ok(())
}
