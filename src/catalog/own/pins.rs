//! The pins of a lake's snapshots.

use super::own_tables::OwnTable;
use crate::catalog::{Catalog, Dialect};
use crate::model::{Cancel, Pin, Result, Timestamp};

const PINS: OwnTable = OwnTable {
    name: "lake_compactor_pin",
    steps: &["CREATE TABLE {lake}.lake_compactor_pin (name VARCHAR NOT NULL, snapshot_id BIGINT NOT NULL,
              changes BIGINT NOT NULL, pinned_at BIGINT NOT NULL, expires_at BIGINT)"],
};

/// Its one row is updated by every change of a pin and by every batch of an expiry, so that no two of those overlap.
const RETENTION: OwnTable = OwnTable {
    name: "lake_compactor_retention",
    steps: &[
        "CREATE TABLE {lake}.lake_compactor_retention (revision BIGINT NOT NULL)",
        "INSERT INTO {lake}.lake_compactor_retention VALUES (0)",
    ],
};

impl Catalog {
    /// By snapshot, and then by name. Those that have lapsed are among them.
    pub fn pins(&self, cancel: &Cancel) -> Result<Vec<Pin>> {
        self.patiently(cancel, |_| self.read_pins())
    }

    /// In the order of `pins`.
    pub fn pins_in_force(&self, cancel: &Cancel) -> Result<Vec<Pin>> {
        let now = Timestamp::now();
        Ok(self.pins(cancel)?.into_iter().filter(|pin| pin.is_in_force(now)).collect())
    }

    fn read_pins(&self) -> Result<Vec<Pin>> {
        if !self.has_own_table(&PINS)? {
            return Ok(Vec::new());
        }
        let sql = "SELECT name, snapshot_id, changes, pinned_at, expires_at FROM {lake}.lake_compactor_pin
                   ORDER BY snapshot_id, name";
        self.query(sql, &[], |mut row| {
            Ok(Pin {
                name: row.next()?,
                snapshot: row.next()?,
                changes: row.next()?,
                pinned_at: row.next()?,
                expires_at: row.next()?,
            })
        })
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
