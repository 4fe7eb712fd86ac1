//! Which snapshots a lake has, and their dates.

use std::collections::BTreeSet;

use crate::catalog::Catalog;
use crate::model::{Cancel, Error, Result, SnapshotId, Timestamp};

/// The snapshots before `limit`, but for the spared ones.
#[derive(Clone, Debug, PartialEq)]
pub struct Expirable {
    pub limit: SnapshotId,
    pub spared: BTreeSet<SnapshotId>,
}

impl Catalog {
    pub fn oldest_snapshot(&self, cancel: &Cancel) -> Result<SnapshotId> {
        let sql = "SELECT min(snapshot_id) AS oldest FROM {lake}.ducklake_snapshot";
        let mut oldest = self.patiently(cancel, |_| self.query(sql, &[], |row| row.get::<Option<_>>("oldest")))?;
        oldest.pop().flatten().ok_or_else(|| Error::Lake(format!("lake '{}' has no snapshot", self.lake.name)))
    }

    /// `None` for one that is not retained.
    pub fn date_of(&self, snapshot: SnapshotId, cancel: &Cancel) -> Result<Option<Timestamp>> {
        let sql = "SELECT snapshot_time::TIMESTAMPTZ AS made_at FROM {lake}.ducklake_snapshot WHERE snapshot_id = $1";
        let mut dates = self.patiently(cancel, |_| self.query(sql, &[snapshot.0.into()], |row| row.get("made_at")))?;
        Ok(dates.pop().flatten())
    }

    /// The first snapshot that is younger than `cutoff`, or else the latest. Those after it count as young, whatever
    /// their dates: DuckLake dates a snapshot by its writer's clock and by the start of its transaction.
    pub fn first_snapshot_after(&self, cutoff: Timestamp, cancel: &Cancel) -> Result<SnapshotId> {
        let sql = "SELECT coalesce(
                       (SELECT min(snapshot_id) FROM {lake}.ducklake_snapshot
                        WHERE snapshot_time::TIMESTAMPTZ > $1::TIMESTAMPTZ),
                       (SELECT max(snapshot_id) FROM {lake}.ducklake_snapshot)) AS first_young";
        let cutoff = [cutoff.to_string().into()];
        let mut first =
            self.patiently(cancel, |_| self.query(sql, &cutoff, |row| row.get::<Option<_>>("first_young")))?;
        first.pop().flatten().ok_or_else(|| Error::Lake(format!("lake '{}' has no snapshot", self.lake.name)))
    }

    /// The snapshot that time travel to a moment reads or, without one, the latest.
    pub fn last_snapshot_until(&self, moment: Option<Timestamp>, cancel: &Cancel) -> Result<SnapshotId> {
        let Some(moment) = moment else { return self.patiently(cancel, |_| Ok(self.latest_snapshot()?.id)) };
        let sql = "SELECT snapshot_id FROM {lake}.ducklake_snapshot WHERE snapshot_time::TIMESTAMPTZ <= $1::TIMESTAMPTZ
                   ORDER BY snapshot_time::TIMESTAMPTZ DESC, snapshot_id DESC LIMIT 1";
        let mut last =
            self.patiently(cancel, |_| self.query(sql, &[moment.to_string().into()], |row| row.get("snapshot_id")))?;
        last.pop()
            .ok_or_else(|| Error::Lake(format!("lake '{}' has no snapshot from {moment} or before", self.lake.name)))
    }

    /// The last snapshot of each day that has one, by the days since 1970 in UTC. The latest day comes first.
    pub fn last_snapshots_of_days(&self, cancel: &Cancel) -> Result<Vec<(i64, SnapshotId)>> {
        let sql = "SELECT floor(date_part('epoch', snapshot_time::TIMESTAMPTZ) / 86400)::BIGINT AS day_number,
                          max(snapshot_id) AS latest
                   FROM {lake}.ducklake_snapshot WHERE snapshot_time IS NOT NULL GROUP BY 1 ORDER BY 1 DESC";
        self.patiently(cancel, |_| self.query(sql, &[], |row| Ok((row.get("day_number")?, row.get("latest")?))))
    }
}
