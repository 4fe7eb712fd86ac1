//! The snapshot row, whose primary key is the compare-and-swap of every commit.

use std::collections::BTreeSet;

use crate::catalog::{Catalog, Dialect, NewRow, Statement};
use crate::model::{Cancel, Error, Result, SnapshotId, TableId, Timestamp};

#[derive(Clone, Copy, Debug)]
pub(in crate::catalog) struct Snapshot {
    pub id: SnapshotId,
    pub time: Timestamp,
    schema_version: i64,
    next_catalog_id: i64,
    pub next_file_id: i64,
}

impl Snapshot {
    /// It is dated after this one even where the writers' clocks differ, since time travel goes by the dates.
    pub fn successor(self, next_file_id: i64, now: Timestamp) -> Self {
        let time = now.max(Timestamp(self.time.0.saturating_add(1)));
        Self { id: SnapshotId(self.id.0 + 1), time, next_file_id, ..self }
    }
}

/// One entry of a snapshot's `changes_made`, such as `deleted_from_table:7`.
pub(super) struct TableChange<'a> {
    pub action: &'a str,
    pub table: TableId,
}

/// The entries that end in an id. Tables, views and schemas share one sequence of ids.
pub(super) fn table_changes(changes_made: &str) -> impl Iterator<Item = TableChange<'_>> {
    changes_made.split(',').filter_map(|entry| {
        let (action, id) = entry.rsplit_once(':')?;
        Some(TableChange { action, table: TableId(id.parse().ok()?) })
    })
}

pub(super) fn description(snapshot: SnapshotId, changes_made: &str, message: &str) -> Statement {
    let sql = "INSERT INTO {lake}.ducklake_snapshot_changes (snapshot_id, changes_made, author, commit_message)
               VALUES ($1, $2, 'lake_compactor', $3)";
    Statement::new(sql, [snapshot.0.into(), changes_made.into(), message.into()])
}

impl Catalog {
    pub(in crate::catalog) fn latest_snapshot(&self) -> Result<Snapshot> {
        let sql = "SELECT snapshot_id, snapshot_time::TIMESTAMPTZ AS made_at, schema_version,
                          next_catalog_id, next_file_id
                   FROM {lake}.ducklake_snapshot WHERE snapshot_id = (SELECT max(snapshot_id) FROM {lake}.ducklake_snapshot)";
        let mut latest = self.query(sql, &[], |row| {
            Ok(Snapshot {
                id: row.get("snapshot_id")?,
                time: row.get("made_at")?,
                schema_version: row.get("schema_version")?,
                next_catalog_id: row.get("next_catalog_id")?,
                next_file_id: row.get("next_file_id")?,
            })
        })?;
        latest.pop().ok_or_else(|| Error::Lake(format!("lake '{}' has no snapshot", self.lake.name)))
    }

    /// Whether every snapshot after `since`, up to `until`, is still there and at most added rows to these tables.
    pub(super) fn only_added_rows(&self, tables: &BTreeSet<TableId>, since: Snapshot, until: Snapshot) -> Result<bool> {
        let is_harmless = |change: TableChange| {
            matches!(change.action, "inserted_into_table" | "inlined_insert") || !tables.contains(&change.table)
        };
        let sql =
            "SELECT changes_made FROM {lake}.ducklake_snapshot_changes WHERE snapshot_id > $1 AND snapshot_id <= $2";
        let harmless = self.query(sql, &[since.id.0.into(), until.id.0.into()], |row| {
            Ok(table_changes(row.get("changes_made")?).all(is_harmless))
        })?;
        let none_expired = harmless.len() as i64 == until.id.0 - since.id.0;
        Ok(none_expired && !harmless.contains(&false) && since.schema_version == until.schema_version)
    }

    pub(in crate::catalog) fn insert_snapshot(&self, snapshot: Snapshot) -> Result<()> {
        let row = NewRow::default()
            .with("snapshot_id", snapshot.id.0)
            .with("snapshot_time", snapshot.time)
            .with("schema_version", snapshot.schema_version)
            .with("next_catalog_id", snapshot.next_catalog_id)
            .with("next_file_id", snapshot.next_file_id);
        self.insert_rows("ducklake_snapshot", &[row])
    }

    pub(in crate::catalog) fn describe_snapshot(
        &self,
        id: SnapshotId,
        changes_made: &str,
        message: &str,
    ) -> Result<()> {
        self.execute_all(&[description(id, changes_made, message)])
    }

    /// Waits until a transaction that has lost its connection, and holds this snapshot's row, has ended either way.
    pub fn await_snapshot(&self, snapshot: SnapshotId, cancel: &Cancel) -> Result<()> {
        if self.lake.dialect != Dialect::Postgres {
            return Ok(());
        }
        let sql = "SAVEPOINT probe;
                   INSERT INTO {lake}.ducklake_snapshot (snapshot_id) VALUES ($1) ON CONFLICT DO NOTHING;
                   ROLLBACK TO probe";
        self.patiently(cancel, |_| self.execute(sql, &[snapshot.0.into()]))
    }
}
