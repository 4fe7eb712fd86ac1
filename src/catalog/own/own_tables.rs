//! Our own tables in the catalog database, and the versions of their formats. DuckLake reads only its own.

use crate::catalog::Catalog;
use crate::model::{Error, Result};

const FORMATS: &str = "lake_compactor_format";

/// A table that is created at its first write.
///
/// Write to it with `execute`: `insert` goes by DuckDB's cached picture of a PostgreSQL schema, which may lack it.
pub(in crate::catalog) struct OwnTable {
    /// It starts with `lake_compactor_`.
    pub name: &'static str,
    /// Statement n brings the table from format n to the next, so the first creates it. Only ever add to these.
    /// BIGINT and VARCHAR columns behave alike on all three databases.
    pub steps: &'static [&'static str],
}

impl Catalog {
    /// Whether the table is there to be read. It writes nothing, so it serves a read-only lake.
    pub(in crate::catalog) fn has_own_table(&self, table: &OwnTable) -> Result<bool> {
        Ok(self.format_of(table)? > 0)
    }

    /// Creates the table, or brings it to today's format. Call it inside `patiently`, which retries a lost race.
    pub(in crate::catalog) fn prepare_own_table(&self, table: &OwnTable) -> Result<()> {
        let found = self.format_of(table)?;
        if found == table.steps.len() {
            return Ok(());
        }
        let columns = "table_name VARCHAR PRIMARY KEY, version BIGINT NOT NULL";
        self.execute(&format!("CREATE TABLE IF NOT EXISTS {{lake}}.{FORMATS} ({columns})"), &[])?;
        // The version goes first: of two callers at once, the loser then fails on this row and not in a step.
        let record = match found {
            0 => format!("INSERT INTO {{lake}}.{FORMATS} (table_name, version) VALUES ($1, $2)"),
            _ => format!("UPDATE {{lake}}.{FORMATS} SET version = $2 WHERE table_name = $1"),
        };
        self.execute(&record, &[table.name.into(), table.steps.len().into()])?;
        table.steps[found..].iter().try_for_each(|step| self.execute(step, &[]))
    }

    /// Zero where the table has not been created. A newer release's format is an error.
    fn format_of(&self, table: &OwnTable) -> Result<usize> {
        if !self.has_table(FORMATS)? {
            return Ok(0);
        }
        let sql = format!("SELECT version FROM {{lake}}.{FORMATS} WHERE table_name = $1");
        let found = self.query(&sql, &[table.name.into()], |mut row| row.next::<u64>())?.pop().unwrap_or(0) as usize;
        if found > table.steps.len() {
            let (lake, name, known) = (&self.lake.name, table.name, table.steps.len());
            return Err(Error::Lake(format!(
                "{name} in the catalog of '{lake}' has format {found}, and this release knows only up to {known}; \
                 upgrade lake_compactor"
            )));
        }
        Ok(found)
    }
}
