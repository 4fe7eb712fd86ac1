//! When writers have deleted rows. A commit of ours aborts the DELETEs and UPDATEs that are open on its tables.

use std::collections::{BTreeMap, BTreeSet};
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
        let which = match after {
            Some(snapshot) => format!("WHERE snapshot_id > {snapshot}"),
            None => format!("ORDER BY snapshot_id DESC LIMIT {RECENT_SNAPSHOTS}"),
        };
        let changes_sql = format!(
            "SELECT snapshot_id, coalesce(changes_made, '') AS changes FROM {{lake}}.ducklake_snapshot_changes {which}"
        );
        let times_sql = "SELECT snapshot_id, snapshot_time::TIMESTAMPTZ AS made_at FROM {lake}.ducklake_snapshot
                         WHERE snapshot_id BETWEEN $1 AND $2 ORDER BY snapshot_id";
        self.patiently(cancel, |_| {
            let mut recent = RecentDeletes { commits: Vec::new(), seen: after.unwrap_or_default() };
            let mut deleting = BTreeMap::<SnapshotId, BTreeSet<TableId>>::new();
            self.for_each(&changes_sql, &[], |row| {
                let snapshot = row.get("snapshot_id")?;
                recent.seen = recent.seen.max(snapshot);
                for change in table_changes(row.get("changes")?) {
                    if matches!(change.action, "deleted_from_table" | "inlined_delete") {
                        deleting.entry(snapshot).or_default().insert(change.table);
                    }
                }
                Ok(())
            })?;
            let Some(first) = deleting.keys().next() else { return Ok(recent) };
            self.for_each(times_sql, &[first.0.into(), recent.seen.0.into()], |row| {
                let time = row.get("made_at")?;
                let tables = deleting.get(&row.get("snapshot_id")?).into_iter().flatten();
                recent.commits.extend(tables.map(|&table| WriterCommit { table, time }));
                Ok(())
            })?;
            Ok(recent)
        })
    }
}
