//! When writers have deleted rows. A commit of ours aborts the DELETEs and UPDATEs that are open on its tables.

use super::snapshots::table_changes;
use crate::catalog::Catalog;
use crate::model::{Cancel, Result, SnapshotId, TableId, Timestamp};

/// How many of the lake's newest snapshots tell of its writers' habits.
const RECENT_SNAPSHOTS: i64 = 500;

/// A commit that deleted or updated rows of a table.
#[derive(Clone, Copy, Debug)]
pub struct WriterCommit {
    pub table: TableId,
    pub time: Timestamp,
}

pub struct RecentDeletes {
    /// Oldest first.
    pub commits: Vec<WriterCommit>,
    /// The newest snapshot that was looked at.
    pub seen: SnapshotId,
}

impl Catalog {
    /// Those after a snapshot or, without one, those of the newest snapshots.
    pub fn recent_deletes(&self, after: Option<SnapshotId>, cancel: &Cancel) -> Result<RecentDeletes> {
        let start = match after {
            Some(snapshot) => snapshot.to_string(),
            None => format!("(SELECT max(snapshot_id) - {RECENT_SNAPSHOTS} FROM {{lake}}.ducklake_snapshot)"),
        };
        let sql = format!(
            "SELECT s.snapshot_id, s.snapshot_time::TIMESTAMPTZ, coalesce(c.changes_made, '')
             FROM {{lake}}.ducklake_snapshot s JOIN {{lake}}.ducklake_snapshot_changes c ON c.snapshot_id = s.snapshot_id
             WHERE s.snapshot_id > {start} AND c.snapshot_id > {start} ORDER BY s.snapshot_id"
        );
        self.patiently(cancel, |_| {
            let mut recent = RecentDeletes { commits: Vec::new(), seen: after.unwrap_or_default() };
            self.for_each(&sql, &[], |mut row| {
                recent.seen = row.next()?;
                let time = row.next()?;
                let mut tables = Vec::new();
                for change in table_changes(row.next()?) {
                    if matches!(change.action, "deleted_from_table" | "inlined_delete") {
                        tables.push(change.table);
                    }
                }
                tables.sort_unstable();
                tables.dedup();
                recent.commits.extend(tables.into_iter().map(|table| WriterCommit { table, time }));
                Ok(())
            })?;
            Ok(recent)
        })
    }
}
