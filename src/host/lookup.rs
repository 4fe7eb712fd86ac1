//! Looks databases and tables up without SQL, which reaches hidden databases too and spares a query for each.

use libduckdb_sys as ffi;

use super::connection::Connection;
use super::handle::{Owned, c_string, text_of};
use crate::model::Result;

impl Connection {
    /// The kind of an attached database, such as `duckdb` or `postgres`. No transaction may be open.
    pub fn kind_of_database(&self, name: &str) -> Result<Option<String>> {
        self.execute("BEGIN", &[])?;
        let kind = self.attached(name).map(|database| {
            // SAFETY: the database is alive, and owns its kind's name.
            database.map(|database| unsafe { text_of(ffi::duckdb_catalog_get_type_name(database.raw)) })
        });
        self.execute("ROLLBACK", &[])?;
        kind
    }

    /// Those of the named tables that exist. It needs an open transaction, and a database of DuckDB's own format: in
    /// any other the lookup can throw.
    pub fn native_tables(&self, database: &str, schema: &str, names: &[String]) -> Result<Vec<String>> {
        let Some(database) = self.attached(database)? else { return Ok(Vec::new()) };
        let context = self.context();
        let schema = c_string(schema)?;
        let kind = ffi::duckdb_catalog_entry_type_DUCKDB_CATALOG_ENTRY_TYPE_TABLE;
        let mut found = Vec::new();
        for name in names {
            let table = c_string(name)?;
            // SAFETY: the database, the context and the names are alive.
            let entry = unsafe {
                ffi::duckdb_catalog_get_entry(database.raw, context.raw, kind, schema.as_ptr(), table.as_ptr())
            };
            let entry = Owned::new(entry, ffi::duckdb_destroy_catalog_entry);
            if !entry.raw.is_null() {
                found.push(name.clone());
            }
        }
        Ok(found)
    }

    /// It needs an open transaction, which keeps the database alive.
    fn attached(&self, name: &str) -> Result<Option<Owned<ffi::duckdb_catalog>>> {
        let context = self.context();
        let name = c_string(name)?;
        // SAFETY: the context and the name are alive.
        let database = unsafe { ffi::duckdb_client_context_get_catalog(context.raw, name.as_ptr()) };
        Ok(if database.is_null() { None } else { Some(Owned::new(database, ffi::duckdb_destroy_catalog)) })
    }
}
