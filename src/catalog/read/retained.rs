//! Reads which snapshots are retained.

use std::collections::BTreeMap;

use crate::catalog::connect::Catalog;
use crate::model::{Cancel, FileId, Hole, Result, RetainedSnapshots, SnapshotId, SnapshotRange, Timestamp};

/// Retained snapshots without a hole among them, with what the first of them says.
pub(super) struct RangeRow {
    pub range: SnapshotRange,
    pub time: Timestamp,
    pub next_file_id: FileId,
}

/// The holes among the retained snapshots, ascending.
pub(super) struct Holes(Vec<Hole>);

impl Holes {
    pub fn between(ranges: &[RangeRow]) -> Self {
        let hole = |(before, after): (&RangeRow, &RangeRow)| Hole {
            first: SnapshotId(before.range.last.0 + 1),
            end: after.range.first,
            next_file_id: after.next_file_id,
        };
        Self(ranges.iter().zip(ranges.iter().skip(1)).map(hole).collect())
    }

    pub fn at(&self, snapshot: SnapshotId) -> Option<Hole> {
        let next = self.0.get(self.0.partition_point(|hole| hole.end <= snapshot));
        next.filter(|hole| hole.first <= snapshot).copied()
    }
}

impl Catalog {
    /// It reads every snapshot's row.
    pub fn retained_snapshots(&self, cancel: &Cancel) -> Result<RetainedSnapshots> {
        let rows = self.patiently(cancel, |_| self.ranges_of("{lake}.ducklake_snapshot"))?;
        Ok(RetainedSnapshots::new(rows.iter().map(|row| row.range)))
    }

    /// The ranges up to `latest`, with only the holes that our own expiries have left, and so without reading every row.
    /// Any other hole counts as retained: its maker may still read the change feed across it.
    pub(super) fn ranges_up_to(&self, latest: SnapshotId) -> Result<Vec<RangeRow>> {
        self.ranges_with_holes_before(self.expired_before()?, latest)
    }

    /// As `ranges_up_to`, where `times` has the oldest and the latest snapshot. It mostly saves the query.
    pub(super) fn ranges_spanning(&self, times: &BTreeMap<SnapshotId, Timestamp>) -> Result<Vec<RangeRow>> {
        let (Some((&first, &time)), Some(&last)) = (times.first_key_value(), times.keys().next_back()) else {
            return Ok(Vec::new());
        };
        let expired_before = self.expired_before()?;
        if expired_before > first {
            return self.ranges_with_holes_before(expired_before, last);
        }
        // Only a range that follows a hole is asked for its file id.
        Ok(vec![RangeRow { range: SnapshotRange { first, last }, time, next_file_id: FileId::default() }])
    }

    fn ranges_with_holes_before(&self, limit: SnapshotId, latest: SnapshotId) -> Result<Vec<RangeRow>> {
        let mut rows = self.ranges_of(&format!(
            "(SELECT snapshot_id FROM {{lake}}.ducklake_snapshot WHERE snapshot_id <= (
                  SELECT min(snapshot_id) FROM {{lake}}.ducklake_snapshot WHERE snapshot_id >= {}))",
            limit.min(latest)
        ))?;
        if let Some(last) = rows.last_mut() {
            last.range.last = latest.max(last.range.last);
        }
        Ok(rows)
    }

    fn ranges_of(&self, snapshots: &str) -> Result<Vec<RangeRow>> {
        // Between two holes, each snapshot's id is the same distance from its rank.
        let sql = format!(
            "SELECT first_id, last_id, snapshot_time::TIMESTAMPTZ AS made_at, next_file_id
             FROM (SELECT min(snapshot_id) AS first_id, max(snapshot_id) AS last_id
                   FROM (SELECT snapshot_id, snapshot_id - row_number() OVER (ORDER BY snapshot_id) AS distance
                         FROM {snapshots} AS ids) AS ranked
                   GROUP BY distance) AS ranges
             JOIN {{lake}}.ducklake_snapshot ON snapshot_id = first_id ORDER BY first_id"
        );
        self.query(&sql, &[], |row| {
            let range = SnapshotRange { first: row.get("first_id")?, last: row.get("last_id")? };
            Ok(RangeRow { range, time: row.get("made_at")?, next_file_id: row.get("next_file_id")? })
        })
    }
}
