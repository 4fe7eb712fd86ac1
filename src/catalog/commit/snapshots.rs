//! The snapshot row, whose primary key is the compare-and-swap of every commit.

use crate::catalog::{Catalog, Dialect};
use crate::host::{Type, Value};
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

impl Catalog {
    pub(in crate::catalog) fn latest_snapshot(&self) -> Result<Snapshot> {
        let sql = "SELECT snapshot_id, snapshot_time::TIMESTAMPTZ, schema_version, next_catalog_id, next_file_id
                   FROM {lake}.ducklake_snapshot WHERE snapshot_id = (SELECT max(snapshot_id) FROM {lake}.ducklake_snapshot)";
        let mut latest = self.query(sql, &[], |mut row| {
            let (id, time) = (row.next()?, row.next()?);
            Ok(Snapshot {
                id,
                time,
                schema_version: row.next()?,
                next_catalog_id: row.next()?,
                next_file_id: row.next()?,
            })
        })?;
        latest.pop().ok_or_else(|| Error::Lake(format!("lake '{}' has no snapshot", self.lake.name)))
    }

    /// Whether every snapshot after `since`, up to `until`, is still there and at most added rows to this table.
    pub(in crate::catalog) fn only_added_rows(&self, table: TableId, since: Snapshot, until: Snapshot) -> Result<bool> {
        let sql =
            "SELECT changes_made FROM {lake}.ducklake_snapshot_changes WHERE snapshot_id > $1 AND snapshot_id <= $2";
        let about_table = format!(":{table}");
        let harmless = self.query(sql, &[since.id.0.into(), until.id.0.into()], |mut row| {
            let adds = |token: &str| token.starts_with("inserted_into_table:") || token.starts_with("inlined_insert:");
            Ok(row.next::<&str>()?.split(',').all(|token| adds(token) || !token.ends_with(&about_table)))
        })?;
        let complete = harmless.len() as i64 == until.id.0 - since.id.0;
        Ok(complete && !harmless.contains(&false) && since.schema_version == until.schema_version)
    }

    pub(in crate::catalog) fn insert_snapshot(&self, snapshot: Snapshot) -> Result<()> {
        let columns = [
            ("snapshot_id", Type::Int),
            ("snapshot_time", Type::Time),
            ("schema_version", Type::Int),
            ("next_catalog_id", Type::Int),
            ("next_file_id", Type::Int),
        ];
        let Snapshot { id, time, schema_version, next_catalog_id, next_file_id } = snapshot;
        let row = vec![id.0.into(), time.into(), schema_version.into(), next_catalog_id.into(), next_file_id.into()];
        self.insert("ducklake_snapshot", &columns, [row].into_iter())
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

    pub(in crate::catalog) fn describe_snapshot(
        &self,
        snapshot: SnapshotId,
        changes: &str,
        message: &str,
    ) -> Result<()> {
        let sql = "INSERT INTO {lake}.ducklake_snapshot_changes (snapshot_id, changes_made, author, commit_message)
                   VALUES ($1, $2, 'lake_compactor', $3)";
        self.execute(sql, &[Value::Int(snapshot.0), changes.into(), message.into()])
    }
}
