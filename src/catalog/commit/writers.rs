//! When writers have deleted rows. A commit of ours aborts the DELETEs and UPDATEs that are open on its tables.

use std::time::Instant;

use super::snapshots::table_changes;
use crate::catalog::{Catalog, Dialect};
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

/// A time in which no writer is thought to have a transaction open.
#[derive(Clone, Copy, Debug)]
pub struct Pause {
    /// When the writers' habits say that it ends.
    pub foretold_end: Instant,
    /// What `Catalog::writers_connections` gives while the writers rest. Where it is known, the end need not be foretold.
    pub connections_at_rest: Option<u64>,
}

impl Catalog {
    /// A count that rises while a writer has a transaction open. Only a DuckDB catalog has one: its writers are all in
    /// this process, and DuckLake opens a connection for each transaction, those of readers too.
    pub fn writers_connections(&self) -> Result<Option<u64>> {
        if self.lake.dialect != Dialect::DuckDb {
            return Ok(None);
        }
        self.connection().connections_of_others()
    }

    pub fn is_over(&self, pause: Pause) -> Result<bool> {
        if let Some(at_rest) = pause.connections_at_rest
            && let Some(now) = self.writers_connections()?
        {
            return Ok(now > at_rest);
        }
        Ok(Instant::now() > pause.foretold_end)
    }

    /// Those after a snapshot or, without one, those of the newest snapshots.
    pub fn recent_deletes(&self, after: Option<SnapshotId>, cancel: &Cancel) -> Result<RecentDeletes> {
        let start = match after {
            Some(snapshot) => snapshot.to_string(),
            None => format!("(SELECT max(snapshot_id) - {RECENT_SNAPSHOTS} FROM {{lake}}.ducklake_snapshot)"),
        };
        let sql = format!(
            "SELECT s.snapshot_id, s.snapshot_time::TIMESTAMPTZ AS made_at, coalesce(c.changes_made, '') AS changes
             FROM {{lake}}.ducklake_snapshot s JOIN {{lake}}.ducklake_snapshot_changes c ON c.snapshot_id = s.snapshot_id
             WHERE s.snapshot_id > {start} AND c.snapshot_id > {start} ORDER BY s.snapshot_id"
        );
        self.patiently(cancel, |_| {
            let mut recent = RecentDeletes { commits: Vec::new(), seen: after.unwrap_or_default() };
            self.for_each(&sql, &[], |row| {
                recent.seen = row.get("snapshot_id")?;
                let time = row.get("made_at")?;
                let mut tables = Vec::new();
                for change in table_changes(row.get("changes")?) {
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
