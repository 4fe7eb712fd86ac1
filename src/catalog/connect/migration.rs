//! Reads the catalog's version, and notices a migration. A migration adds no snapshot, so no lost race tells of it.

use super::database::Catalog;
use super::lake::Dialect;
use super::version::Version;
use crate::model::{Cancel, Error, Result};

/// What `ducklake_metadata` says of the lake as a whole.
pub(super) struct LakeHeader {
    pub version: String,
    pub data_path: String,
}

impl Catalog {
    /// Fails if the catalog has been migrated since it was opened. A commit calls it inside its transaction, because
    /// its plan and its rows are those of the version that it began with.
    pub(in crate::catalog) fn check_version_unchanged(&self) -> Result<()> {
        let then = self.version.name();
        let now = self.header()?.version;
        if now == then {
            return Ok(());
        }
        let lake = &self.lake.name;
        Err(Error::Lake(format!(
            "lake '{lake}' was migrated from catalog version {then} to {now} during the call, so this was not \
             committed; call again"
        )))
    }

    pub(super) fn header(&self) -> Result<LakeHeader> {
        let sql = "SELECT coalesce(max(CASE WHEN key = 'version' THEN value END), 'none') AS version,
                          coalesce(max(CASE WHEN key = 'data_path' THEN value END), '') AS data_path
                   FROM {lake}.ducklake_metadata WHERE scope IS NULL";
        let mut rows = self
            .query(sql, &[], |row| Ok(LakeHeader { version: row.get("version")?, data_path: row.get("data_path")? }))?;
        rows.pop().ok_or_else(|| Error::Internal("an aggregate gave no row".into()))
    }

    pub(super) fn adopt_version(&mut self, name: &str, cancel: &Cancel) -> Result<()> {
        let lake = &self.lake.name;
        let exists = |table, column| self.patiently(cancel, |_| self.has_column(table, column));
        self.version = Version::named(name, lake, |column| exists(column.table, column.name))?;
        if self.lake.dialect == Dialect::Postgres {
            self.refresh_cached_columns()?;
        }
        Ok(())
    }

    /// DuckDB caches a PostgreSQL schema. After another process's migration, our inserts would not find the new columns.
    fn refresh_cached_columns(&self) -> Result<()> {
        let Some(newest) = self.version.added_columns().pop() else { return Ok(()) };
        if self.duckdb_sees_column(newest.table, newest.name)? {
            return Ok(());
        }
        // DuckDB 2.0 has renamed the function.
        let sql = "SELECT max(function_name) AS name FROM system.main.duckdb_functions()
                   WHERE function_name IN ('pg_clear_cache', 'postgres_clear_cache')";
        let function = self.connection.query(sql, &[], |row| row.get::<String>("name"))?.concat();
        self.connection.execute(&format!("CALL {function}()"), &[])
    }
}
