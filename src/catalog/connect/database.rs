//! A connection to a catalog, and the way that statements take to each of the three databases.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use super::contention::classify;
use super::lake::{Dialect, Lake};
use super::statement::{Statement, fill};
use super::version::Version;
use crate::host::{Connection, Row, Value};
use crate::model::{Claim, Error, Result, sql};

/// The longest wait for one lock. The statement then fails, and its transaction is tried again.
pub(super) const LOCK_WAIT: Duration = Duration::from_millis(500);

/// A lake's catalog, on a connection of its own. One thread uses it at a time.
pub struct Catalog {
    pub lake: Lake,
    /// The request that its commits are for. They fail once the claim is lost.
    pub claim: Option<Claim>,
    /// As it was when the catalog was opened.
    pub(super) version: Version,
    pub(super) connection: Connection,
    /// The name under which statements reach the catalog database.
    pub(super) database: String,
    pub(super) in_transaction: Cell<bool>,
    /// Whether the open transaction will leave SQLite's journal file behind. `None` until it writes.
    pub(super) keeps_sqlite_journal: Cell<Option<bool>>,
    /// Whether the table of our own tables' formats has been seen since the last failure, and need not be looked for.
    pub(in crate::catalog) has_formats: Cell<bool>,
    /// Those formats, if the open transaction has read them since its last `execute`, which may have waited for a lock.
    pub(in crate::catalog) known_formats: RefCell<Option<BTreeMap<String, u64>>>,
    /// Whether `postgres_execute` prepares its text unless it is told not to. PostgreSQL prepares only one statement.
    prepares_scripts: bool,
}

impl Catalog {
    pub(super) fn connect(connection: Connection, lake: Lake, version: Version) -> Result<Self> {
        let mut database = lake.metadata_catalog.clone();
        if lake.dialect == Dialect::Sqlite {
            database = format!("__lake_compactor_{}", uuid::Uuid::now_v7().simple());
            // A scan would else open a connection beside its transaction's, which holds a read lock. A writer that came
            // between the two would wait for the one and block the other. A locked configuration refuses the statement.
            let _ = connection.set("sqlite_disable_multithreaded_scans", &true.into());
        }
        let prepares_scripts = lake.dialect == Dialect::Postgres && takes_prepare(&connection, &database)?;
        let catalog = Self {
            lake,
            claim: None,
            version,
            connection,
            database,
            in_transaction: Cell::new(false),
            keeps_sqlite_journal: Cell::new(None),
            has_formats: Cell::new(false),
            known_formats: RefCell::default(),
            prepares_scripts,
        };
        catalog.renew_attachment()?;
        Ok(catalog)
    }

    /// A failed commit leaves an SQLite attachment holding its lock, so we use one that we can replace.
    pub(super) fn renew_attachment(&self) -> Result<()> {
        if self.lake.dialect != Dialect::Sqlite {
            return Ok(());
        }
        let database = &self.database;
        let file = sql::text(self.lake.catalog_file());
        let access = if self.lake.read_only { "READ_ONLY" } else { "READ_WRITE" };
        let options = format!("TYPE sqlite, {access}, BUSY_TIMEOUT {}, HIDDEN true", LOCK_WAIT.as_millis());
        self.connection.execute(&format!("DETACH DATABASE IF EXISTS {database}"), &[])?;
        self.connection.execute(&format!("ATTACH {file} AS {database} ({options})"), &[])
    }

    /// The same catalog on another connection.
    pub fn sibling(&self) -> Result<Self> {
        Self::connect(self.connection.sibling()?, self.lake.clone(), self.version.clone())
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    pub fn version(&self) -> &Version {
        &self.version
    }

    pub(in crate::catalog) fn for_each(
        &self,
        template: &str,
        parameters: &[Value],
        visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        self.connection.for_each(&self.query_in_duckdb(template, parameters)?, &[], visit).map_err(classify)
    }

    /// The query that has DuckDB give a template's rows.
    pub(in crate::catalog) fn query_in_duckdb(&self, template: &str, parameters: &[Value]) -> Result<String> {
        let query = self.fill(template, parameters)?;
        if self.lake.dialect == Dialect::Postgres {
            return Ok(format!("FROM postgres_query({}, {})", sql::text(&self.database), sql::text(&query)));
        }
        Ok(query)
    }

    pub(in crate::catalog) fn query<T>(
        &self,
        template: &str,
        parameters: &[Value],
        read: impl FnMut(Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.connection.query(&self.query_in_duckdb(template, parameters)?, &[], read).map_err(classify)
    }

    /// Has SQLite itself run a query.
    pub(in crate::catalog) fn query_sqlite<T>(
        &self,
        query: &str,
        read: impl FnMut(Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.query("FROM sqlite_query($1, $2)", &[self.database.as_str().into(), query.into()], read)
    }

    pub(in crate::catalog) fn execute(&self, template: &str, parameters: &[Value]) -> Result<()> {
        self.execute_all(&[Statement::new(template, parameters)])
    }

    /// Runs UPDATEs or DELETEs of inlined rows. DuckDB finds SQLite's rows by `rowid`, which in such a table may be a
    /// column of the user's. So SQLite runs the statements itself.
    pub(in crate::catalog) fn change_inlined_rows(&self, statements: &[Statement]) -> Result<()> {
        if self.lake.dialect != Dialect::Sqlite {
            return self.execute_all(statements);
        }
        for statement in statements {
            let filled = fill(&statement.template, &statement.parameters, "main", Dialect::Sqlite)?;
            self.write(|| self.query_sqlite(&format!("{filled} RETURNING 1"), |_| Ok(())).map(drop))?;
        }
        Ok(())
    }

    /// Runs the statements in order. On PostgreSQL they share one round trip.
    pub(in crate::catalog) fn execute_all(&self, statements: &[Statement]) -> Result<()> {
        if statements.is_empty() {
            return Ok(());
        }
        self.known_formats.take();
        let mut filled = Vec::with_capacity(statements.len());
        for statement in statements {
            filled.push(self.fill(&statement.template, &statement.parameters)?);
        }
        let mut script = filled.join(";\n");
        if self.lake.dialect == Dialect::Postgres {
            let options = if self.prepares_scripts { ", prepare => false" } else { "" };
            script = format!("CALL postgres_execute({}, {}{options})", sql::text(&self.database), sql::text(&script));
        }
        self.write(|| self.connection.execute(&script, &[]).map_err(classify))
    }

    /// How many SELECTs on tables with the same columns may share a query, if `wanted` would otherwise. DuckDB's
    /// optimizer tells SQLite's tables apart by their columns alone, and would read one of them for all.
    pub(in crate::catalog) fn most_alike_selects(&self, wanted: usize) -> usize {
        if self.lake.dialect == Dialect::Sqlite { 1 } else { wanted }
    }

    /// The catalog's schema as DuckDB names it, for a statement that DuckDB runs itself on every kind of database.
    pub(super) fn schema_in_duckdb(&self) -> String {
        format!("{}.{}", sql::identifier(&self.database), sql::identifier(&self.lake.metadata_schema))
    }

    fn fill(&self, template: &str, parameters: &[Value]) -> Result<String> {
        let (schema, run_by) = match self.lake.dialect {
            Dialect::Postgres => (sql::identifier(&self.lake.metadata_schema), Dialect::Postgres),
            Dialect::DuckDb | Dialect::Sqlite => (self.schema_in_duckdb(), Dialect::DuckDb),
        };
        fill(template, parameters, &schema, run_by)
    }
}

impl Drop for Catalog {
    fn drop(&mut self) {
        if self.lake.dialect == Dialect::Sqlite {
            // Nothing more can be done if it fails.
            let _ = self.connection.execute(&format!("DETACH {}", self.database), &[]);
        }
    }
}

/// DuckDB 2.0 has that argument, and 1.5 refuses it. The call is only bound, so nothing is executed.
fn takes_prepare(connection: &Connection, database: &str) -> Result<bool> {
    let sql = format!("DESCRIBE FROM postgres_execute({}, 'SELECT 1', prepare => false)", sql::text(database));
    match connection.execute(&sql, &[]) {
        Err(Error::Database(message)) if message.starts_with("Binder Error") => Ok(false),
        bound => bound.map(|()| true),
    }
}
