//! Statements and transactions on the three catalog databases. What differs between them is here.
//!
//! A statement is a template in the SQL that DuckDB and PostgreSQL share. `{lake}` stands for the catalog's schema,
//! and `$1` to `$9` for the parameters; a list of integers follows `IN`. PostgreSQL runs it on the server,
//! and refuses a result with two columns of one name.

use std::cell::Cell;
use std::time::Duration;

use crate::catalog::Lake;
use crate::host::{Connection, Row, Type, Value};
use crate::model::{Cancel, Claim, Error, Result, sql};

/// The longest wait for one lock. The statement then fails, and its transaction is tried again.
const LOCK_WAIT: Duration = Duration::from_millis(500);
/// How long a transaction is tried again while the catalog is busy.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// PostgreSQL ends a transaction of ours that has been silent for this long, since it may hold up every writer.
const SILENCE: Duration = Duration::from_secs(60);

const OWN_LOCK: &str = "; the lock may be the caller's own: after USE of the lake, put system.main. before the \
                        function's name, or attach the lake with META_JOURNAL_MODE 'WAL'";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    DuckDb,
    Postgres,
    Sqlite,
}

/// A lake's catalog, on a connection of its own. One thread uses it at a time.
pub struct Catalog {
    pub lake: Lake,
    /// The request that its commits are for. They fail once the claim is lost.
    pub claim: Option<Claim>,
    connection: Connection,
    /// The name under which statements reach the catalog database.
    database: String,
    in_transaction: Cell<bool>,
}

impl Catalog {
    pub(in crate::catalog) fn connect(connection: Connection, lake: Lake) -> Result<Self> {
        let database = match lake.dialect {
            Dialect::Sqlite => format!("__lake_compactor_{}", uuid::Uuid::now_v7().simple()),
            _ => lake.metadata_catalog.clone(),
        };
        if lake.dialect == Dialect::Sqlite {
            // A scan would else open a connection beside its transaction's, which holds a read lock. A writer that came
            // between the two would wait for the one and block the other. A locked configuration refuses the statement.
            let _ = connection.set("sqlite_disable_multithreaded_scans", &true.into());
        }
        let catalog = Self { lake, claim: None, connection, database, in_transaction: Cell::new(false) };
        catalog.renew_attachment().map(|()| catalog)
    }

    /// A failed commit leaves an SQLite attachment holding its lock, so we use one that we can replace.
    fn renew_attachment(&self) -> Result<()> {
        if self.lake.dialect != Dialect::Sqlite {
            return Ok(());
        }
        let (path, database) = (&self.lake.metadata_path, &self.database);
        let path = ["sqlite:", "sqlite_scanner:"].iter().find_map(|prefix| path.strip_prefix(prefix)).unwrap_or(path);
        let access = if self.lake.read_only { "READ_ONLY" } else { "READ_WRITE" };
        let options = format!("TYPE sqlite, {access}, BUSY_TIMEOUT {}, HIDDEN true", LOCK_WAIT.as_millis());
        self.connection.execute(&format!("DETACH DATABASE IF EXISTS {database}"), &[])?;
        self.connection.execute(&format!("ATTACH {} AS {database} ({options})", sql::text(path)), &[])
    }

    /// The same catalog on another connection.
    pub fn sibling(&self) -> Result<Self> {
        Self::connect(self.connection.sibling()?, self.lake.clone())
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    pub(in crate::catalog) fn for_each(
        &self,
        template: &str,
        parameters: &[Value],
        visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        self.connection.for_each(&self.statement("FROM postgres_query", template, parameters)?, &[], visit)
    }

    pub(in crate::catalog) fn query<T>(
        &self,
        template: &str,
        parameters: &[Value],
        read: impl FnMut(Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.connection.query(&self.statement("FROM postgres_query", template, parameters)?, &[], read)
    }

    pub(in crate::catalog) fn execute(&self, template: &str, parameters: &[Value]) -> Result<()> {
        self.connection.execute(&self.statement("CALL postgres_execute", template, parameters)?, &[])
    }

    /// Inserts in one go. The values never become SQL text, so they may hold keys.
    pub(in crate::catalog) fn insert(
        &self,
        table: &str,
        columns: &[(&str, Type)],
        rows: impl Iterator<Item = Vec<Value>>,
    ) -> Result<()> {
        let mut rows = rows.peekable();
        if rows.peek().is_none() {
            return Ok(());
        }
        let (names, types): (Vec<_>, Vec<_>) =
            columns.iter().map(|&(name, kind)| (sql::identifier(name), kind)).unzip();
        let (schema, table, names) = (self.schema_in_duckdb(), sql::identifier(table), names.join(", "));
        self.connection.execute_over(
            &format!("INSERT INTO {schema}.{table} ({names}) FROM appended_data"),
            &types,
            rows,
        )
    }

    pub(in crate::catalog) fn has_table(&self, table: &str) -> Result<bool> {
        let schema = self.lake.metadata_schema.as_str();
        let found = match self.lake.dialect {
            Dialect::DuckDb => {
                return self.transaction(|| self.connection.has_native_table(&self.database, schema, table));
            }
            Dialect::Postgres => {
                let sql = "SELECT 1 FROM pg_catalog.pg_tables WHERE schemaname = $1 AND tablename = $2";
                self.query(sql, &[schema.into(), table.into()], |_| Ok(()))
            }
            Dialect::Sqlite => {
                let inner = format!("SELECT name FROM sqlite_master WHERE name = {}", sql::text(table));
                self.query("FROM sqlite_query($1, $2)", &[self.database.as_str().into(), inner.into()], |_| Ok(()))
            }
        };
        Ok(!found?.is_empty())
    }

    /// Runs `work` in a transaction, or in the one that is open. An error rolls it back.
    pub(in crate::catalog) fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.in_transaction.get() {
            return work();
        }
        self.connection.execute("BEGIN", &[])?;
        self.in_transaction.set(true);
        let result = Error::catch(|| {
            if self.lake.dialect == Dialect::Postgres {
                let sql = "SET LOCAL lock_timeout = $1; SET LOCAL idle_in_transaction_session_timeout = $2";
                self.execute(sql, &[LOCK_WAIT, SILENCE].map(|span| (span.as_millis() as u64).into()))?;
            }
            let value = work()?;
            self.connection.execute("COMMIT", &[]).map(|()| value)
        });
        self.in_transaction.set(false);
        if result.is_err() {
            // ROLLBACK fails where the transaction has already ended, and the first error says more than either.
            let _ = self.connection.execute("ROLLBACK", &[]);
            let _ = self.renew_attachment();
        }
        result
    }

    /// Runs `work` in a transaction, again and again while others get in its way. It is told how often it has run.
    pub(in crate::catalog) fn patiently<T>(
        &self,
        cancel: &Cancel,
        mut work: impl FnMut(u32) -> Result<T>,
    ) -> Result<T> {
        let start = std::time::Instant::now();
        let mut attempt = 0;
        loop {
            match self.transaction(|| work(attempt)) {
                Err(Error::Database(cause)) if is_passing(&cause) && start.elapsed() > PATIENCE => {
                    let (lake, seconds) = (&self.lake.name, PATIENCE.as_secs());
                    let advice = if self.lake.dialect == Dialect::Sqlite { OWN_LOCK } else { "" };
                    let message = format!("the catalog of '{lake}' stayed busy for {seconds} s: {cause}{advice}");
                    return Err(Error::Database(message));
                }
                Err(Error::Database(cause)) if is_passing(&cause) => {
                    cancel.sleep(Duration::from_micros(fastrand::u64(..2000 << attempt.min(7))))?;
                }
                result => return result,
            }
            attempt += 1;
        }
    }

    fn schema_in_duckdb(&self) -> String {
        format!("{}.{}", sql::identifier(&self.database), sql::identifier(&self.lake.metadata_schema))
    }

    fn statement(&self, on_server: &str, template: &str, parameters: &[Value]) -> Result<String> {
        let remote = self.lake.dialect == Dialect::Postgres;
        let schema = if remote { sql::identifier(&self.lake.metadata_schema) } else { self.schema_in_duckdb() };
        let mut filled = String::new();
        for (number, part) in template.split('$').enumerate() {
            let mut rest = part.chars();
            if number > 0 {
                let place = rest.next().and_then(|digit| digit.to_digit(10)?.checked_sub(1));
                let value = place.and_then(|place| parameters.get(place as usize));
                filled += &literal(
                    value.ok_or_else(|| Error::Internal(format!("a parameter lacks in {template}")))?,
                    remote,
                )?;
            }
            filled += &rest.as_str().replace("{lake}", &schema);
        }
        Ok(if remote { format!("{on_server}({}, {})", sql::text(&self.database), sql::text(&filled)) } else { filled })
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

fn literal(value: &Value, postgres: bool) -> Result<String> {
    Ok(match value {
        Value::Null => "NULL".into(),
        Value::Bool(flag) => flag.to_string(),
        Value::Int(number) if *number < 0 => format!("({number})"),
        Value::Int(number) => number.to_string(),
        // An escape string means the same whatever `standard_conforming_strings` is.
        Value::Text(text) if postgres => format!("E{}", sql::text(&text.replace('\\', "\\\\"))),
        Value::Text(text) => sql::text(text),
        // One text is parsed far faster than many constants.
        Value::List(items) if items.iter().all(|item| matches!(item, Value::Int(_))) => {
            let numbers =
                items.iter().filter_map(|item| if let Value::Int(n) = item { Some(n.to_string()) } else { None });
            let (open, close) = if postgres { ('{', '}') } else { ('[', ']') };
            format!("(SELECT unnest('{open}{}{close}'::BIGINT[]))", numbers.collect::<Vec<_>>().join(","))
        }
        other => return Err(Error::Internal(format!("{other:?} cannot be a parameter of the catalog"))),
    })
}

/// Whether an error only says that another transaction was first, or still holds a lock.
fn is_passing(message: &str) -> bool {
    // PostgreSQL's cause follows the statement, which may hold any of these words.
    let message = message.rsplit_once("\": ERROR: ").map_or(message, |parts| parts.1).to_lowercase();
    ["primary key", "unique", "conflict", "concurrent", "lock timeout", "is locked", "deadlock", "could not serialize"]
        .iter()
        .any(|sign| message.contains(sign))
}
