//! Transactions on the catalog, and their retries while other transactions are in the way.

use std::time::{Duration, Instant};

use super::contention::classify;
use super::database::{Catalog, LOCK_WAIT};
use super::lake::Dialect;
use crate::host::Value;
use crate::model::{Cancel, Contention, Error, Result};

/// How long a transaction is tried again while the catalog is busy.
const PATIENCE: Duration = Duration::from_secs(30);
/// PostgreSQL ends a transaction of ours that has been silent for this long, since it may hold up every writer.
const SILENCE: Duration = Duration::from_secs(60);

const OWN_LOCK: &str = "; the lock may be the caller's own: after USE of the lake, put system.main. before the \
                        function's name";

impl Catalog {
    /// Runs `work` in a transaction, or in the one that is open. An error rolls it back.
    pub(in crate::catalog) fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.in_transaction.get() {
            return work();
        }
        self.connection.execute("BEGIN", &[])?;
        self.in_transaction.set(true);
        let result = Error::catch(|| {
            self.configure_transaction()?;
            let value = work()?;
            self.connection.execute("COMMIT", &[]).map_err(classify)?;
            Ok(value)
        });
        self.in_transaction.set(false);
        self.known_formats.take();
        let left_sqlite_journal = self.keeps_sqlite_journal.take() == Some(true);
        if result.is_err() {
            self.has_formats.set(false);
            // ROLLBACK fails where the transaction has already ended, and the first error says more than either.
            let _ = self.connection.execute("ROLLBACK", &[]);
            let _ = self.renew_attachment();
        } else if left_sqlite_journal {
            self.delete_sqlite_journal();
        }
        result
    }

    /// Runs `work` in a transaction, and again after each `Error::Busy`. It is told how often it has run before.
    /// Inside an open transaction it runs once, since only the whole transaction can be tried again.
    pub(in crate::catalog) fn patiently<T>(
        &self,
        cancel: &Cancel,
        mut work: impl FnMut(u32) -> Result<T>,
    ) -> Result<T> {
        if self.in_transaction.get() {
            return work(0);
        }
        let start = Instant::now();
        let mut attempt = 0;
        loop {
            let attempt_start = Instant::now();
            match self.transaction(|| work(attempt)) {
                Err(Error::Busy { kind, cause }) if start.elapsed() > PATIENCE => {
                    return Err(self.gave_up(kind, &cause));
                }
                Err(Error::Busy { .. }) => cancel.sleep(pause_after(attempt, attempt_start.elapsed()))?,
                result => return result,
            }
            attempt += 1;
        }
    }

    /// Runs queries inside the open transaction, and then gives up the locks that PostgreSQL has taken for them.
    pub(in crate::catalog) fn releasing_locks<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.lake.dialect != Dialect::Postgres {
            return read();
        }
        self.execute("SAVEPOINT reading", &[])?;
        let value = read()?;
        self.execute("ROLLBACK TO reading; RELEASE reading", &[])?;
        Ok(value)
    }

    /// Bounds PostgreSQL's waits. SQLite's are bounded by its attachment, and DuckDB never waits. It also turns the
    /// compiling of queries off, which a query over thousands of small tables would set off to no gain.
    fn configure_transaction(&self) -> Result<()> {
        if self.lake.dialect != Dialect::Postgres {
            return Ok(());
        }
        let millis = |span: Duration| Value::from(span.as_millis() as u64);
        let sql =
            "SET LOCAL lock_timeout = $1; SET LOCAL idle_in_transaction_session_timeout = $2; SET LOCAL jit = off";
        self.execute(sql, &[millis(LOCK_WAIT), millis(SILENCE)])
    }

    fn gave_up(&self, kind: Contention, cause: &str) -> Error {
        let lake = &self.lake.name;
        let seconds = PATIENCE.as_secs();
        let advice = if self.lake.dialect == Dialect::Sqlite && kind == Contention::Lock { OWN_LOCK } else { "" };
        Error::busy(kind, format!("the catalog of '{lake}' stayed busy for {seconds} s: {cause}{advice}"))
    }
}

/// A random pause, so that rivals do not meet again. Its bound doubles from 2 ms to 256 ms. It stays short after an
/// attempt that failed at once: that has held up nobody, and a busy writer leaves only short gaps.
fn pause_after(attempt: u32, took: Duration) -> Duration {
    let longest = Duration::from_millis(2 << attempt.min(7)).min(took * 4);
    longest.mul_f64(fastrand::f64())
}
