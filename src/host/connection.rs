//! A connection of our own to the caller's database. Its transactions are not the caller's.

use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::Arc;

use libduckdb_sys as ffi;
use parking_lot::Mutex;

use super::abi::Instance;
use super::handle::{Owned, c_string, text_of};
use super::rows::{self, Row};
use super::session::{self, Setting};
use super::value::Value;
use crate::model::parallel::watched;
use crate::model::{Cancel, Error, Result};

/// It keeps the database open, so nothing may hold one for longer than its work lasts.
pub struct Connection {
    /// It comes first, so that it is dropped first.
    _counted: CountedConnection,
    pub(super) handle: Owned<ffi::duckdb_connection>,
    instance: Instance,
    /// The settings that it was given, and that its siblings get too.
    session: Arc<[Setting]>,
}

// SAFETY: DuckDB locks a connection around each statement, and any thread may use or close it.
unsafe impl Send for Connection {}
// SAFETY: as above.
unsafe impl Sync for Connection {}

impl Connection {
    /// # Safety
    /// The instance is alive.
    pub(super) unsafe fn open(instance: Instance) -> Result<Self> {
        // SAFETY: the caller's promise.
        let handle = unsafe { Owned::new(instance.connect()?, ffi::duckdb_disconnect) };
        Ok(Self { _counted: CountedConnection::new(instance.id()), handle, instance, session: Arc::new([]) })
    }

    /// Another connection to the same database.
    pub fn sibling(&self) -> Result<Self> {
        // SAFETY: this connection keeps the instance alive.
        unsafe { Self::open(self.instance) }?.with_session(Arc::clone(&self.session))
    }

    /// Applies the caller's settings, which its siblings then get too.
    pub(super) fn with_session(self, session: Arc<[Setting]>) -> Result<Self> {
        for Setting { name, value } in session.iter() {
            // A locked configuration refuses them, and most calls need none.
            let _ = self.set(name, value);
        }
        // A new connection looks for functions in the default database first, and finds none once that is detached.
        if self.execute("SELECT lower('')", &[]).is_err() {
            self.execute("SET search_path = 'system.main'", &[])?;
        }
        Ok(Self { session, ..self })
    }

    /// Tells databases of one process apart, for as long as a connection to them is open.
    pub fn database_id(&self) -> usize {
        self.instance.id()
    }

    /// Whether every connection to the database is this extension's. While ours come and go, it may say no.
    pub fn is_abandoned(&self) -> Result<bool> {
        Ok(self.connections_of_others()? == Some(0))
    }

    /// How many connections to the database are not this extension's. While ours come and go, it may be unknown or
    /// too high.
    pub fn connections_of_others(&self) -> Result<Option<u64>> {
        let before = ConnectionCount::of(self.database_id());
        let sql = "FROM system.main.duckdb_connection_count() counted(connections)";
        let all = self.query(sql, &[], |row| row.get::<u64>("connections"))?;
        if ConnectionCount::of(self.database_id()) != before {
            return Ok(None);
        }
        Ok(all.first().and_then(|all| all.checked_sub(before.still_open())))
    }

    /// Runs one statement, whose `$1`, `$2` and so on are the parameters, and visits its rows. Without parameters it
    /// may be several statements.
    pub fn for_each(&self, sql: &str, parameters: &[Value], mut visit: impl FnMut(Row) -> Result<()>) -> Result<()> {
        // SAFETY: zeros are an empty result. It is read only after a query has filled it.
        unsafe {
            let mut result = Owned::new(std::mem::zeroed(), ffi::duckdb_destroy_result);
            let state = if parameters.is_empty() {
                ffi::duckdb_query(self.handle.raw(), c_string(sql)?.as_ptr(), result.place())
            } else {
                ffi::duckdb_execute_prepared(self.prepare(sql, parameters)?.raw(), result.place())
            };
            if state != ffi::DuckDBSuccess {
                return Err(Error::database(text_of(ffi::duckdb_result_error(result.place()))));
            }
            rows::for_each(&mut *result.place(), &mut visit)
        }
    }

    /// As `for_each`, with what `read` makes of each row.
    pub fn query<T>(&self, sql: &str, parameters: &[Value], mut read: impl FnMut(Row) -> Result<T>) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.for_each(sql, parameters, |row| {
            rows.push(read(row)?);
            Ok(())
        })?;
        Ok(rows)
    }

    pub fn execute(&self, sql: &str, parameters: &[Value]) -> Result<()> {
        self.for_each(sql, parameters, |_| Ok(()))
    }

    /// Binds a statement, and does not run it.
    pub(super) fn prepare(&self, sql: &str, parameters: &[Value]) -> Result<Owned<ffi::duckdb_prepared_statement>> {
        // SAFETY: it is null until DuckDB puts a handle of that kind in its place.
        let mut statement = unsafe { Owned::new(null_mut(), ffi::duckdb_destroy_prepare) };
        // SAFETY: the connection is alive, and a statement that failed refuses each value.
        unsafe {
            let mut state = ffi::duckdb_prepare(self.handle.raw(), c_string(sql)?.as_ptr(), statement.place());
            for (number, parameter) in (1..).zip(parameters) {
                state |= ffi::duckdb_bind_value(statement.raw(), number, parameter.to_duckdb()?.raw());
            }
            if state != ffi::DuckDBSuccess {
                return Err(Error::database(text_of(ffi::duckdb_prepare_error(statement.raw()))));
            }
        }
        Ok(statement)
    }

    /// An unknown setting is NULL.
    pub fn setting(&self, name: &str) -> Result<Value> {
        // SAFETY: the context is alive.
        unsafe { session::setting(self.context().raw(), name) }
    }

    /// A setting that is text. Any other gives the empty text.
    pub fn text_setting(&self, name: &str) -> Result<String> {
        match self.setting(name)? {
            Value::Text(text) => Ok(text),
            _ => Ok(String::new()),
        }
    }

    /// Sets it for this connection, unless it has that value: a locked configuration refuses every SET. The value
    /// never becomes SQL text.
    pub fn set(&self, name: &str, value: &Value) -> Result<()> {
        if self.setting(name)? == *value {
            return Ok(());
        }
        self.execute("SET VARIABLE setting = $1", std::slice::from_ref(value))?;
        self.execute(&format!("SET SESSION {name} = system.main.getvariable('setting')"), &[])
    }

    /// Runs `work`, and interrupts this connection's statements once the signal is raised.
    pub fn interruptible<T>(&self, cancel: &Cancel, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = watched(work, || {
            if cancel.is_raised() {
                self.interrupt();
            }
        });
        match result {
            Err(_) if cancel.is_raised() => Err(Error::Interrupted),
            result => result,
        }
    }

    fn interrupt(&self) {
        // SAFETY: the connection is alive, and any thread may interrupt it.
        unsafe { ffi::duckdb_interrupt(self.handle.raw()) }
    }

    pub(super) fn context(&self) -> Owned<ffi::duckdb_client_context> {
        // SAFETY: it is null until DuckDB puts a handle of that kind in its place.
        let mut context = unsafe { Owned::new(null_mut(), ffi::duckdb_destroy_client_context) };
        // SAFETY: the connection is alive.
        unsafe { ffi::duckdb_connection_get_client_context(self.handle.raw(), context.place()) };
        context
    }
}

impl Connection {
    /// The kind of an attached database, such as `duckdb` or `postgres`. No transaction may be open.
    pub fn kind_of_database(&self, name: &str) -> Result<Option<String>> {
        self.execute("BEGIN", &[])?;
        let kind = self.attached(name).map(|database| {
            // SAFETY: the database is alive, and owns its kind's name.
            database.map(|database| unsafe { text_of(ffi::duckdb_catalog_get_type_name(database.raw())) })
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
                let entry =
                    ffi::duckdb_catalog_get_entry(database.raw(), context.raw(), kind, schema.as_ptr(), table.as_ptr());
                Owned::new(entry, ffi::duckdb_destroy_catalog_entry)
            };
            if !entry.raw().is_null() {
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
        let database = unsafe {
            Owned::new(
                ffi::duckdb_client_context_get_catalog(context.raw(), name.as_ptr()),
                ffi::duckdb_destroy_catalog,
            )
        };
        Ok(if database.raw().is_null() { None } else { Some(database) })
    }
}

/// How grave an entry of `duckdb_logs` is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Level {
    Info,
    Warning,
}

impl Connection {
    /// One entry for each message, with the type `lake_compactor`.
    pub fn log(&self, level: Level, messages: impl IntoIterator<Item = String>) {
        let lines: Vec<_> = messages.into_iter().map(|message| message.replace(['\n', '\0'], " ")).collect();
        if lines.is_empty() {
            return;
        }
        let level = match level {
            Level::Info => "info",
            Level::Warning => "warning",
        };
        let sql = format!(
            "SELECT system.main.write_log(line, level := '{level}', scope := 'database', log_type := 'lake_compactor')
             FROM unnest(string_split($1, chr(10))) lines(line)"
        );
        // A log that cannot be written must not undo the work that it is about.
        let _ = self.execute(&sql, &[lines.join("\n").into()]);
    }
}

/// Our connections to one database, to tell when they are the only ones that keep it open.
///
/// Two equal counts mean that no connection of ours was opened or closed between them.
#[derive(Clone, Copy, Default, PartialEq)]
struct ConnectionCount {
    opened: u64,
    closed: u64,
}

static BY_DATABASE: Mutex<BTreeMap<usize, ConnectionCount>> = Mutex::new(BTreeMap::new());

impl ConnectionCount {
    pub fn of(database: usize) -> Self {
        BY_DATABASE.lock().get(&database).copied().unwrap_or_default()
    }

    pub fn still_open(self) -> u64 {
        self.opened - self.closed
    }
}

/// Made after its connection opens and dropped before it closes, so that the count is never too high.
struct CountedConnection {
    database: usize,
}

impl CountedConnection {
    pub fn new(database: usize) -> Self {
        BY_DATABASE.lock().entry(database).or_default().opened += 1;
        Self { database }
    }
}

impl Drop for CountedConnection {
    fn drop(&mut self) {
        let mut by_database = BY_DATABASE.lock();
        let count = by_database.entry(self.database).or_default();
        count.closed += 1;
        if count.still_open() == 0 {
            by_database.remove(&self.database);
        }
    }
}
