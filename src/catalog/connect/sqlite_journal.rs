//! Keeps a rollback of ours from failing the queries of others on an SQLite catalog.
//!
//! By default SQLite deletes its journal file at a rollback, and we roll back whenever a reader is in a commit's way.
//! A reader that has just seen the file takes its loss for the mark of a crash. DuckDB scans through read-only
//! connections, which then fail with "attempt to write a readonly database". So our transactions only empty the file.

use super::database::Catalog;
use super::lake::Dialect;
use crate::model::Result;

impl Catalog {
    /// Runs statements that change the catalog.
    pub(super) fn write(&self, statements: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.lake.dialect != Dialect::Sqlite {
            return statements();
        }
        self.transaction(|| {
            if self.keeps_sqlite_journal.get().is_none() {
                let would_delete = self.journal_mode("PRAGMA journal_mode")? == "delete";
                if would_delete {
                    self.journal_mode("PRAGMA journal_mode = TRUNCATE")?;
                }
                self.keeps_sqlite_journal.set(Some(would_delete));
            }
            statements()
        })
    }

    /// For after a commit, which no reader has lasted through. A writer under another user may have no right to open
    /// the empty file. Where this fails, a writer is at work, and that one deletes the file.
    pub(super) fn delete_sqlite_journal(&self) {
        let _ = self.transaction(|| {
            self.journal_mode("PRAGMA journal_mode = TRUNCATE")?;
            self.journal_mode("PRAGMA journal_mode = DELETE")
        });
    }

    fn journal_mode(&self, pragma: &str) -> Result<String> {
        Ok(self.query_sqlite(pragma, |row| row.get::<String>("journal_mode"))?.concat())
    }
}
