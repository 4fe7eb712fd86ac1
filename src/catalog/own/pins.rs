//! The pins of a lake's snapshots.

use std::collections::BTreeSet;

use super::own_tables::OwnTable;
use crate::catalog::{Catalog, Dialect, InlinedColumns};
use crate::model::{Cancel, Pin, Result, SnapshotId, TableId, Timestamp, sql};

const PINS: OwnTable = OwnTable {
    name: "lake_compactor_pin",
    steps: &["CREATE TABLE {lake}.lake_compactor_pin (name VARCHAR NOT NULL, snapshot_id BIGINT NOT NULL,
              changes BIGINT NOT NULL, pinned_at BIGINT NOT NULL, expires_at BIGINT)"],
};

/// Its one row is updated by every change of a pin and by every batch of an expiry, so that no two of those overlap.
const RETENTION: OwnTable = OwnTable {
    name: "lake_compactor_retention",
    steps: &[
        "CREATE TABLE {lake}.lake_compactor_retention (revision BIGINT NOT NULL, expired_before BIGINT NOT NULL)",
        "INSERT INTO {lake}.lake_compactor_retention VALUES (0, 0)",
    ],
};

impl Catalog {
    /// By snapshot, and then by name. Those that have lapsed are among them.
    pub fn pins(&self, cancel: &Cancel) -> Result<Vec<Pin>> {
        self.patiently(cancel, |_| self.read_pins())
    }

    /// In the order of `pins`.
    pub fn pins_in_force(&self, now: Timestamp, cancel: &Cancel) -> Result<Vec<Pin>> {
        Ok(self.pins(cancel)?.into_iter().filter(|pin| pin.is_in_force(now)).collect())
    }

    /// The pin of the reader of the change feed that is furthest behind, as of this listing or commit.
    pub fn slowest_reader(&self, cancel: &Cancel) -> Result<Option<Pin>> {
        Ok(self.pins_in_force(Timestamp::now(), cancel)?.into_iter().find(|pin| pin.changes))
    }

    /// Stores what `change` makes of the pins, unless it is a dry run. No snapshot expires through us meanwhile.
    pub fn change_pins<T>(
        &self,
        dry_run: bool,
        cancel: &Cancel,
        change: impl Fn(&mut Vec<Pin>) -> Result<T>,
    ) -> Result<T> {
        if dry_run {
            return self.patiently(cancel, |_| change(&mut self.read_pins()?));
        }
        self.with_retention_locked(cancel, || {
            self.prepare_own_table(&PINS)?;
            let before = self.read_pins()?;
            let mut after = before.clone();
            let result = change(&mut after)?;
            for gone in before.iter().filter(|pin| !after.contains(pin)) {
                self.execute("DELETE FROM {lake}.lake_compactor_pin WHERE name = $1", &[gone.name.as_str().into()])?;
            }
            for new in after.into_iter().filter(|pin| !before.contains(pin)) {
                let sql = "INSERT INTO {lake}.lake_compactor_pin (name, snapshot_id, changes, pinned_at, expires_at)
                           VALUES ($1, $2, $3, $4, $5)";
                let Pin { name, snapshot, changes, pinned_at, expires_at } = new;
                let end = expires_at.map(|end| end.0);
                self.execute(
                    sql,
                    &[name.into(), snapshot.0.into(), i64::from(changes).into(), pinned_at.0.into(), end.into()],
                )?;
            }
            Ok(result)
        })
    }

    /// The first snapshot that a pin is to keep, and that the lake does not have.
    pub fn expired_despite(&self, pin: &Pin, cancel: &Cancel) -> Result<Option<SnapshotId>> {
        if self.date_of(pin.snapshot, cancel)?.is_none() {
            return Ok(Some(pin.snapshot));
        }
        if !pin.changes {
            return Ok(None);
        }
        let sql = "SELECT min(snapshot_id) + 1 AS first_lost FROM (
                       SELECT snapshot_id, lead(snapshot_id) OVER (ORDER BY snapshot_id) AS next_id
                       FROM {lake}.ducklake_snapshot WHERE snapshot_id >= $1) AS later
                   WHERE next_id > snapshot_id + 1";
        let mut first =
            self.patiently(cancel, |_| self.query(sql, &[pin.snapshot.0.into()], |row| row.get("first_lost")))?;
        Ok(first.pop().flatten())
    }

    /// The tables with deleted rows that only go once the pin has moved: in ended files, in a dropped table, inlined in
    /// one of the `with_inlined_deletes`, or in a file that waits for the pin's reader.
    pub fn tables_held_by(
        &self,
        pin: &Pin,
        with_inlined_deletes: &[TableId],
        cancel: &Cancel,
    ) -> Result<BTreeSet<TableId>> {
        let is_kept = |begin: &str, end: &str| format!("{end} > $1 AND ($2 OR {begin} <= $1)");
        let parameters = [pin.snapshot.0.into(), pin.changes.into()];
        let sql = format!(
            "SELECT table_id FROM {{lake}}.ducklake_data_file WHERE {} OR ($2 AND coalesce(partial_max, begin_snapshot) > $1
                 AND data_file_id IN (SELECT data_file_id FROM {{lake}}.ducklake_delete_file))
             UNION SELECT table_id FROM {{lake}}.ducklake_table GROUP BY table_id
                   HAVING count(end_snapshot) = count(*) AND {}",
            is_kept("begin_snapshot", "end_snapshot"),
            is_kept("min(begin_snapshot)", "max(end_snapshot)"),
        );
        let mut tables =
            BTreeSet::from_iter(self.patiently(cancel, |_| self.query(&sql, &parameters, |row| row.get("table_id")))?);
        let InlinedColumns { begin_snapshot, end_snapshot, .. } = self.version().inlined_columns();
        for &table in with_inlined_deletes {
            self.patiently(cancel, |_| {
                for (name, _) in self.inlined_table_names(table)? {
                    let (name, is_kept) = (sql::identifier(&name), is_kept(begin_snapshot, end_snapshot));
                    let sql = format!("SELECT 1 FROM {{lake}}.{name} WHERE {is_kept} LIMIT 1");
                    tables.extend(self.query(&sql, &parameters, |_| Ok(table))?);
                }
                Ok(())
            })?;
        }
        Ok(tables)
    }

    fn read_pins(&self) -> Result<Vec<Pin>> {
        if !self.has_own_table(&PINS)? {
            return Ok(Vec::new());
        }
        let sql = "SELECT name, snapshot_id, changes, pinned_at, expires_at FROM {lake}.lake_compactor_pin
                   ORDER BY snapshot_id, name";
        self.query(sql, &[], |row| {
            Ok(Pin {
                name: row.get("name")?,
                snapshot: row.get("snapshot_id")?,
                changes: row.get("changes")?,
                pinned_at: row.get("pinned_at")?,
                expires_at: row.get("expires_at")?,
            })
        })
    }

    /// How far our expiries have come: before this snapshot, only those are left that pins and thinning have spared.
    pub(in crate::catalog) fn expired_before(&self) -> Result<SnapshotId> {
        if !self.has_own_table(&RETENTION)? {
            return Ok(SnapshotId(0));
        }
        let sql = "SELECT expired_before FROM {lake}.lake_compactor_retention";
        Ok(self.query(sql, &[], |row| row.get("expired_before"))?.pop().unwrap_or_default())
    }

    /// Call it in `with_retention_locked`.
    pub(in crate::catalog) fn note_expired_before(&self, limit: SnapshotId) -> Result<()> {
        let sql = "UPDATE {lake}.lake_compactor_retention SET expired_before = $1 WHERE expired_before < $1";
        self.execute(sql, &[limit.0.into()])
    }

    /// Runs `work` in a transaction of its own, during which no pin changes and none of our expiries goes on.
    pub(in crate::catalog) fn with_retention_locked<T>(
        &self,
        cancel: &Cancel,
        mut work: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        self.patiently(cancel, |_| {
            if self.lake.dialect == Dialect::Postgres {
                // Who has waited for the lock then goes on, instead of starting again behind its next holder.
                self.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED", &[])?;
            }
            self.prepare_own_table(&RETENTION)?;
            self.execute("UPDATE {lake}.lake_compactor_retention SET revision = revision + 1", &[])?;
            self.check_version_unchanged()?;
            work()
        })
    }
}
