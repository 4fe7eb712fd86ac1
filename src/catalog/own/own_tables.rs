//! Our own tables in the catalog database, and the versions of their formats. DuckLake reads only its own.

use std::collections::BTreeMap;

use crate::catalog::{Catalog, Dialect};
use crate::model::{Error, Result};

const FORMATS: &str = "lake_compactor_format";

/// A table that is created at its first write.
///
/// Write to it with `execute`: `insert_rows` goes by DuckDB's cached picture of a PostgreSQL schema, which may lack it.
pub(in crate::catalog) struct OwnTable {
    /// It starts with `lake_compactor_`.
    pub name: &'static str,
    /// Statement n brings the table from format n to the next, so the first creates it. Only ever add to these.
    /// BIGINT and VARCHAR columns behave alike on all three databases.
    pub steps: &'static [&'static str],
}

/// The format of each of our tables that has been created, by name.
type Formats = BTreeMap<String, u64>;

impl Catalog {
    /// Whether the table is there to be read. It writes nothing, so it serves a read-only lake.
    pub(in crate::catalog) fn has_own_table(&self, table: &OwnTable) -> Result<bool> {
        Ok(self.format_of_own_table(table)? > 0)
    }

    /// Whether our role may insert into the table or, if it is not there, create it. Only PostgreSQL has roles.
    pub(super) fn may_write_own_table(&self, table: &OwnTable) -> Result<bool> {
        if self.lake.dialect != Dialect::Postgres {
            return Ok(true);
        }
        let sql = "SELECT coalesce(
                       has_table_privilege(to_regclass(format('%I.%I', $1, $2)), 'INSERT'),
                       has_schema_privilege($1, 'CREATE')
                       AND coalesce(has_table_privilege(to_regclass(format('%I.%I', $1, $3)), 'INSERT'), true))
                   AS may_write";
        let parameters = [self.lake.metadata_schema.as_str().into(), table.name.into(), FORMATS.into()];
        Ok(self.query(sql, &parameters, |row| row.get::<bool>("may_write"))? == [true])
    }

    /// The number of its steps that the table has taken.
    pub(super) fn format_of_own_table(&self, table: &OwnTable) -> Result<usize> {
        self.format_of(table, &self.formats()?)
    }

    /// Creates the table, or brings it to today's format. Call it inside `patiently`, which retries a lost race.
    pub(in crate::catalog) fn prepare_own_table(&self, table: &OwnTable) -> Result<()> {
        self.prepare_own_tables(&[table])
    }

    pub(super) fn prepare_own_tables(&self, tables: &[&OwnTable]) -> Result<()> {
        let formats = self.formats()?;
        for table in tables {
            let found = self.format_of(table, &formats)?;
            if found < table.steps.len() {
                self.migrate(table, found)?;
            }
        }
        Ok(())
    }

    fn migrate(&self, table: &OwnTable, from: usize) -> Result<()> {
        let columns = "table_name VARCHAR PRIMARY KEY, version BIGINT NOT NULL";
        if !self.has_table(FORMATS)? {
            self.execute(&format!("CREATE TABLE IF NOT EXISTS {{lake}}.{FORMATS} ({columns})"), &[])?;
            self.share_rights(FORMATS)?;
        }
        // The version goes first: of two callers at once, the loser then fails on this row and not in a step.
        let record = match from {
            0 => format!("INSERT INTO {{lake}}.{FORMATS} (table_name, version) VALUES ($1, $2)"),
            _ => format!("UPDATE {{lake}}.{FORMATS} SET version = $2 WHERE table_name = $1"),
        };
        self.execute(&record, &[table.name.into(), table.steps.len().into()])?;
        self.take_steps(table, from)
    }

    pub(super) fn take_steps(&self, table: &OwnTable, from: usize) -> Result<()> {
        for step in &table.steps[from..] {
            self.execute(step, &[])?;
        }
        if from == 0 { self.share_rights(table.name) } else { Ok(()) }
    }

    /// Gives each PostgreSQL role the rights on a new table that it has on `ducklake_data_file`. Otherwise the first
    /// role to compact would lock the others out.
    fn share_rights(&self, table: &str) -> Result<()> {
        if self.lake.dialect != Dialect::Postgres {
            return Ok(());
        }
        let sql = "SELECT format('GRANT %s ON %I.%I TO %s;', privilege_type, $1, $2,
                                 CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::REGROLE::TEXT END) AS statement
                   FROM pg_catalog.pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
                   WHERE oid = to_regclass(format('%I.ducklake_data_file', $1))";
        let parameters = [self.lake.metadata_schema.as_str().into(), table.into()];
        let grants: Vec<String> = self.query(sql, &parameters, |row| row.get("statement"))?;
        self.execute("DO $1", &[format!("BEGIN {} END", grants.concat()).into()])
    }

    fn formats(&self) -> Result<Formats> {
        self.transaction(|| {
            let known = self.known_formats.take();
            let formats = known.map_or_else(|| self.read_formats(), Ok)?;
            self.known_formats.replace(Some(formats.clone()));
            Ok(formats)
        })
    }

    fn read_formats(&self) -> Result<Formats> {
        if !self.has_formats.get() && !self.has_table(FORMATS)? {
            return Ok(Formats::new());
        }
        self.has_formats.set(true);
        let sql = format!("SELECT table_name, version FROM {{lake}}.{FORMATS}");
        Ok(self.query(&sql, &[], |row| Ok((row.get("table_name")?, row.get("version")?)))?.into_iter().collect())
    }

    /// Zero where the table has not been created. A newer release's format is an error.
    fn format_of(&self, table: &OwnTable, formats: &Formats) -> Result<usize> {
        let OwnTable { name, steps } = *table;
        let found = formats.get(name).map_or(0, |&format| format as usize);
        if found > steps.len() {
            return Err(Error::Lake(format!(
                "{name} in the catalog of '{}' has format {found}, and this release knows only up to {}; \
                 upgrade lake_compactor",
                self.lake.name,
                steps.len()
            )));
        }
        Ok(found)
    }
}
