//! Which snapshots a lake has, and their dates.

use std::collections::BTreeSet;

use crate::catalog::Catalog;
use crate::model::{Cancel, Error, Result, RetainedSnapshots, SnapshotId, SnapshotRange, Timestamp};

/// The snapshots before `limit`, but for the spared ones.
#[derive(Clone, Debug, PartialEq)]
pub struct Expirable {
    pub limit: SnapshotId,
    pub spared: BTreeSet<SnapshotId>,
}

impl Catalog {
    pub fn retained_snapshots(&self, cancel: &Cancel) -> Result<RetainedSnapshots> {
        // Between two holes, a snapshot's id is the same distance from its rank.
        let sql = "SELECT min(snapshot_id) AS first_id, max(snapshot_id) AS last_id
                   FROM (SELECT snapshot_id, snapshot_id - row_number() OVER (ORDER BY snapshot_id) AS expired_before
                         FROM {lake}.ducklake_snapshot) AS ranked
                   GROUP BY expired_before ORDER BY first_id";
        let ranges = self.patiently(cancel, |_| {
            self.query(sql, &[], |mut row| Ok(SnapshotRange { first: row.next()?, last: row.next()? }))
        })?;
        Ok(RetainedSnapshots::new(ranges))
    }

    pub fn oldest_snapshot(&self, cancel: &Cancel) -> Result<SnapshotId> {
        let sql = "SELECT min(snapshot_id) FROM {lake}.ducklake_snapshot";
        let mut oldest = self.patiently(cancel, |_| self.query(sql, &[], |mut row| row.next::<Option<_>>()))?;
        oldest.pop().flatten().ok_or_else(|| Error::Lake(format!("lake '{}' has no snapshot", self.lake.name)))
    }

    /// `None` for one that is not retained.
    pub fn date_of(&self, snapshot: SnapshotId, cancel: &Cancel) -> Result<Option<Timestamp>> {
        let sql = "SELECT snapshot_time::TIMESTAMPTZ FROM {lake}.ducklake_snapshot WHERE snapshot_id = $1";
        let mut dates = self.patiently(cancel, |_| self.query(sql, &[snapshot.0.into()], |mut row| row.next()))?;
        Ok(dates.pop().flatten())
    }

    /// The first snapshot that is younger than `cutoff`, or else the latest. Those after it count as young, whatever
    /// their dates: DuckLake dates a snapshot by its writer's clock and by the start of its transaction.
    pub fn first_snapshot_after(&self, cutoff: Timestamp, cancel: &Cancel) -> Result<SnapshotId> {
        let sql = "SELECT coalesce(
                       (SELECT min(snapshot_id) FROM {lake}.ducklake_snapshot
                        WHERE snapshot_time::TIMESTAMPTZ > $1::TIMESTAMPTZ),
                       (SELECT max(snapshot_id) FROM {lake}.ducklake_snapshot))";
        let cutoff = [cutoff.to_string().into()];
        let mut first = self.patiently(cancel, |_| self.query(sql, &cutoff, |mut row| row.next::<Option<_>>()))?;
        first.pop().flatten().ok_or_else(|| Error::Lake(format!("lake '{}' has no snapshot", self.lake.name)))
    }
}
