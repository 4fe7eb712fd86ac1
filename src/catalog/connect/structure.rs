//! Asks which tables and columns the catalog database has.

use foldhash::HashSet;

use super::contention::classify;
use super::database::Catalog;
use super::lake::Dialect;
use crate::host::Row;
use crate::model::{Result, sql};

impl Catalog {
    pub(in crate::catalog) fn has_table(&self, table: &str) -> Result<bool> {
        Ok(!self.existing_tables(&[table.into()])?.is_empty())
    }

    /// Those of the named tables that the catalog's schema has, in one query at most.
    pub(in crate::catalog) fn existing_tables(&self, names: &[String]) -> Result<HashSet<String>> {
        if names.is_empty() {
            return Ok(HashSet::default());
        }
        let schema = self.lake.metadata_schema.as_str();
        let name_in = |row: Row| row.get::<String>("name");
        let found = match self.lake.dialect {
            Dialect::DuckDb => self.transaction(|| self.connection.native_tables(&self.database, schema, names))?,
            Dialect::Postgres => {
                let sql = "SELECT tablename::VARCHAR AS name FROM pg_catalog.pg_tables WHERE schemaname = $1
                           AND tablename IN (SELECT json_array_elements_text($2::JSON)::NAME)";
                self.query(sql, &[schema.into(), serde_json::json!(names).to_string().into()], name_in)?
            }
            Dialect::Sqlite => {
                let listed: Vec<_> = names.iter().map(|name| sql::text(name)).collect();
                let inner = format!("SELECT name FROM sqlite_master WHERE name IN ({})", listed.join(", "));
                self.query_sqlite(&inner, name_in)?
            }
        };
        Ok(found.into_iter().collect())
    }

    /// Whether a table has a column, as DuckDB sees the table. On PostgreSQL that is as it was when DuckDB first looked.
    pub(super) fn duckdb_sees_column(&self, table: &str, column: &str) -> Result<bool> {
        let table = format!("{}.{}", self.schema_in_duckdb(), sql::identifier(table));
        let query = format!("SELECT 1 FROM (DESCRIBE {table}) WHERE column_name = {}", sql::text(column));
        let found = self.connection.query(&query, &[], |_| Ok(())).map_err(classify)?;
        Ok(!found.is_empty())
    }

    /// Whether a table has a column now.
    pub(super) fn has_column(&self, table: &str, column: &str) -> Result<bool> {
        if self.lake.dialect != Dialect::Postgres {
            return self.duckdb_sees_column(table, column);
        }
        let sql =
            "SELECT 1 FROM information_schema.columns WHERE table_schema = $1 AND table_name = $2 AND column_name = $3";
        let parameters = [self.lake.metadata_schema.as_str().into(), table.into(), column.into()];
        Ok(!self.query(sql, &parameters, |_| Ok(()))?.is_empty())
    }
}
