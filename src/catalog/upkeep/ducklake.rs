//! Calls of DuckLake's own functions. They run in transactions of DuckLake's, and so outside ours.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::catalog::{Catalog, Dialect, classify};
use crate::host::{Connection, Value};
use crate::model::{Cancel, Error, Result, SnapshotId, Table};

/// How long a call is repeated while other transactions get in its way.
const PATIENCE: Duration = Duration::from_secs(30);
/// A flush that gives way loses nothing, and each try writes its files anew.
const FLUSH_PATIENCE: Duration = Duration::from_secs(3);

/// What a flush has written.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Flushed {
    pub rows: u64,
    pub files: u64,
    pub bytes: u64,
}

impl Catalog {
    pub fn require_ducklake(&self, purpose: &str) -> Result<()> {
        if self.lake.through_ducklake {
            return Ok(());
        }
        let name = &self.lake.name;
        Err(Error::Lake(format!("'{name}' is attached as a plain database; to {purpose}, attach it as a DuckLake")))
    }

    /// Moves a table's inlined rows and deletes into files.
    pub fn flush_inlined(&self, table: &Table, cancel: &Cancel) -> Result<Flushed> {
        let before = self.patiently(cancel, |_| self.latest_snapshot())?;
        let rows = repeat_lost_races(FLUSH_PATIENCE, cancel, || {
            // Closing the connection rolls back what an error has left open.
            let connection = self.connection().sibling()?;
            connection.interruptible(cancel, || self.flush_once(&connection, table, cancel))
        })?;
        // Unlike a writer's files, those of a flush begin at an earlier snapshot.
        let sql = "SELECT file_size_bytes FROM {lake}.ducklake_data_file
                   WHERE table_id = $1 AND data_file_id >= $2 AND begin_snapshot <= $3
                   UNION ALL SELECT file_size_bytes FROM {lake}.ducklake_delete_file
                   WHERE table_id = $1 AND delete_file_id >= $2 AND begin_snapshot <= $3";
        let parameters = [table.id.0.into(), before.next_file_id.into(), before.id.0.into()];
        let sizes = self.patiently(cancel, |_| self.query(sql, &parameters, |mut row| row.next::<u64>()))?;
        Ok(Flushed { rows, files: sizes.len() as u64, bytes: sizes.iter().sum() })
    }

    /// DuckLake must not repeat the commit of a flush that holds deletes of rows in files. Its second try writes the
    /// delete file but leaves the inlined deletes, and `count(*)` then subtracts each of them twice.
    fn flush_once(&self, connection: &Connection, table: &Table, cancel: &Cancel) -> Result<u64> {
        connection.execute("BEGIN", &[])?;
        let sql = "SELECT rows_flushed::BIGINT
                   FROM system.main.ducklake_flush_inlined_data($1, schema_name => $2, table_name => $3)";
        let names = [&self.lake.name, &table.schema, &table.name].map(|name| Value::from(name.as_str()));
        let rows = connection.query(sql, &names, |mut row| row.next::<u64>())?;
        // On SQLite the open flush may lock us out, so we cannot look.
        if self.lake.dialect == Dialect::Sqlite || self.has_inlined_deletes(table, cancel)? {
            connection.set("ducklake_max_retry_count", &Value::Int(0))?;
        }
        connection.execute("COMMIT", &[])?;
        Ok(rows.iter().sum())
    }

    fn has_inlined_deletes(&self, table: &Table, cancel: &Cancel) -> Result<bool> {
        let inlined = self.patiently(cancel, |_| self.read_inlined(&BTreeSet::from([table.id])))?;
        Ok(inlined.values().any(|inlined| inlined.deletes > 0))
    }

    /// Expires one snapshot. DuckLake then also drops every row, and schedules every file, that no snapshot needs.
    pub fn expire_snapshot(&self, snapshot: SnapshotId, cancel: &Cancel) -> Result<()> {
        let sql = format!("CALL system.main.ducklake_expire_snapshots($1, versions => [{snapshot}])");
        let connection = self.connection();
        repeat_lost_races(PATIENCE, cancel, || {
            connection.interruptible(cancel, || connection.execute(&sql, &[self.lake.name.as_str().into()]))
        })
    }

    /// Removes files from storage. One that is gone already is no error.
    pub fn remove_files(&self, paths: &[&str], cancel: &Cancel) -> Result<()> {
        self.require_ducklake("remove files")?;
        let removed = repeat_lost_races(PATIENCE, cancel, || self.remove_through_ducklake(paths));
        if removed.is_err() {
            // Left as due, the files would fail each later removal too, or go in spite of `no_cleanup`.
            self.patiently(&Cancel::default(), |_| self.withdraw_from_removal(paths))?;
        }
        removed
    }
}

/// DuckLake puts advice on its own retries before the cause of a failed commit. That advice does not apply to us.
fn as_lost_race(error: Error) -> Error {
    let Error::Database(message) = &error else { return error };
    let after_advice = message.split_once(". Consider increasing").and_then(|(_, advice)| advice.split_once('\n'));
    classify(after_advice.map_or_else(|| error.clone(), |(_, cause)| Error::Database(cause.into())))
}

fn repeat_lost_races<T>(patience: Duration, cancel: &Cancel, call: impl Fn() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match call().map_err(as_lost_race) {
            Err(Error::Busy { .. }) if start.elapsed() < patience => {
                cancel.sleep(Duration::from_millis(fastrand::u64(5..100)))?;
            }
            result => return result,
        }
    }
}
