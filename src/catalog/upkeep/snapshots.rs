//! Which snapshots can expire, and the removal of their rows.

use crate::catalog::Catalog;
use crate::model::{Cancel, Error, Result, SnapshotId, Timestamp};

/// The snapshots that are older than some moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Expirable {
    pub count: u64,
    /// The oldest snapshot that stays.
    pub first_kept: SnapshotId,
}

impl Catalog {
    pub fn retained_snapshots(&self, cancel: &Cancel) -> Result<u64> {
        let sql = "SELECT count(*) FROM {lake}.ducklake_snapshot";
        let counts = self.patiently(cancel, |_| self.query(sql, &[], |mut row| row.next::<u64>()))?;
        Ok(counts.into_iter().sum())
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

    /// The latest snapshot always stays. So does each one after a young one, whatever its own date: DuckLake dates a
    /// snapshot by its writer's clock and by the start of its transaction, so it can be younger than it says.
    pub fn expirable(&self, cutoff: Timestamp, cancel: &Cancel) -> Result<Expirable> {
        let sql = "WITH kept AS (
                       SELECT coalesce(min(CASE WHEN snapshot_time::TIMESTAMPTZ > $1::TIMESTAMPTZ THEN snapshot_id END),
                                       max(snapshot_id)) AS first_kept
                       FROM {lake}.ducklake_snapshot)
                   SELECT (SELECT count(*) FROM {lake}.ducklake_snapshot WHERE snapshot_id < first_kept) AS expirable,
                          first_kept FROM kept";
        let mut found = self.patiently(cancel, |_| {
            self.query(sql, &[cutoff.to_string().into()], |mut row| {
                Ok(Expirable { count: row.next()?, first_kept: row.next()? })
            })
        })?;
        found.pop().ok_or_else(|| Error::Internal("an aggregate gave no row".into()))
    }

    /// The last snapshot before `first_kept` up to which an expiry frees about `most_files` data files at most.
    /// `None` once no snapshot is left before `first_kept`.
    pub fn end_of_expiry_batch(
        &self,
        first_kept: SnapshotId,
        most_files: u64,
        cancel: &Cancel,
    ) -> Result<Option<SnapshotId>> {
        let sql =
            "SELECT max(snapshot_id) FROM {lake}.ducklake_snapshot WHERE snapshot_id < $1 AND snapshot_id < coalesce(
                       (SELECT end_snapshot FROM {lake}.ducklake_data_file
                        WHERE end_snapshot > (SELECT min(snapshot_id) FROM {lake}.ducklake_snapshot)
                        ORDER BY end_snapshot LIMIT 1 OFFSET $2), $1)";
        let parameters = [first_kept.0.into(), most_files.into()];
        let mut last = self.patiently(cancel, |_| self.query(sql, &parameters, |mut row| row.next()))?;
        Ok(last.pop().flatten())
    }

    /// Deletes the rows of the snapshots from `first` up to, but without, `end`. What only they needed stays in the
    /// catalog until DuckLake next expires a snapshot.
    pub fn delete_snapshot_rows(&self, first: SnapshotId, end: SnapshotId, cancel: &Cancel) -> Result<()> {
        self.patiently(cancel, |_| {
            for table in ["ducklake_snapshot", "ducklake_snapshot_changes"] {
                let sql = format!("DELETE FROM {{lake}}.{table} WHERE snapshot_id >= $1 AND snapshot_id < $2");
                self.execute(&sql, &[first.0.into(), end.0.into()])?;
            }
            Ok(())
        })
    }
}
