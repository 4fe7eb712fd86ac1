//! A connection of our own to the caller's database. Its transactions are not the caller's.

use std::ptr::null_mut;
use std::sync::Arc;

use libduckdb_sys as ffi;

use super::census::Counted;
use super::layout::Instance;
use super::rows::{self, Row};
use super::session::Session;
use super::value::{Type, Value, raw};
use super::{Owned, c_string, text_of};
use crate::model::{Cancel, Error, Result};

/// It keeps the database open, so nothing may hold one for longer than its work lasts.
pub struct Connection {
    /// It comes first, so that it is dropped first.
    _counted: Counted,
    pub(super) handle: Owned<ffi::duckdb_connection>,
    instance: Instance,
    /// Its siblings get it too.
    session: Arc<Session>,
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
        let handle = Owned(unsafe { instance.connect() }?, ffi::duckdb_disconnect);
        Ok(Self { _counted: Counted::new(instance.id()), handle, instance, session: Arc::default() })
    }

    /// The only connection to an empty database in memory, which closes with it.
    pub fn to_new_database(settings: &[(&str, String)]) -> Result<Self> {
        let refused = || Error::Database("DuckDB refused to open another database".into());
        let succeeded = |state| (state == ffi::DuckDBSuccess).then_some(()).ok_or_else(refused);
        let (mut config, mut database) =
            (Owned(null_mut(), ffi::duckdb_destroy_config), Owned(null_mut(), ffi::duckdb_close));
        // SAFETY: each handle is checked before use, and the database is alive until the connection holds it.
        unsafe {
            succeeded(ffi::duckdb_create_config(&raw mut config.0))?;
            for (name, value) in settings {
                succeeded(ffi::duckdb_set_config(config.0, c_string(name)?.as_ptr(), c_string(value)?.as_ptr()))?;
            }
            succeeded(ffi::duckdb_open_ext(std::ptr::null(), &raw mut database.0, config.0, null_mut()))?;
            Self::open(Instance::of(database.0))
        }
    }

    /// Another connection to the same database.
    pub fn sibling(&self) -> Result<Self> {
        // SAFETY: this connection keeps the instance alive.
        unsafe { Self::open(self.instance) }.map(|sibling| sibling.with_session(Arc::clone(&self.session)))
    }

    pub(super) fn with_session(self, session: Arc<Session>) -> Self {
        // A locked configuration refuses them, and most calls need none.
        session.iter().for_each(|(name, value)| _ = self.set(name, value));
        Self { session, ..self }
    }

    /// Tells databases of one process apart, for as long as a connection to them is open.
    pub fn database_id(&self) -> usize {
        self.instance.id()
    }

    /// Runs one statement, whose `$1`, `$2` and so on are the parameters, and visits its rows.
    pub fn for_each(&self, sql: &str, parameters: &[Value], mut visit: impl FnMut(Row) -> Result<()>) -> Result<()> {
        let sql = c_string(sql)?;
        // SAFETY: each handle is checked before use, and freed once by its owner.
        unsafe {
            let mut statement = Owned(null_mut(), ffi::duckdb_destroy_prepare);
            let mut result = Owned(std::mem::zeroed(), ffi::duckdb_destroy_result);
            let state = if parameters.is_empty() {
                ffi::duckdb_query(self.handle.0, sql.as_ptr(), &raw mut result.0)
            } else {
                let mut state = ffi::duckdb_prepare(self.handle.0, sql.as_ptr(), &raw mut statement.0);
                for (number, parameter) in (1..).zip(parameters) {
                    state |= ffi::duckdb_bind_value(statement.0, number, parameter.to_duckdb()?.0);
                }
                if state != ffi::DuckDBSuccess {
                    return Err(Error::database(text_of(ffi::duckdb_prepare_error(statement.0))));
                }
                ffi::duckdb_execute_prepared(statement.0, &raw mut result.0)
            };
            if state != ffi::DuckDBSuccess {
                return Err(Error::database(text_of(ffi::duckdb_result_error(&raw mut result.0))));
            }
            rows::for_each(&mut result.0, &mut visit)
        }
    }

    pub fn query<T>(&self, sql: &str, parameters: &[Value], mut read: impl FnMut(Row) -> Result<T>) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.for_each(sql, parameters, |row| read(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    pub fn execute(&self, sql: &str, parameters: &[Value]) -> Result<()> {
        self.for_each(sql, parameters, |_| Ok(()))
    }

    /// Runs an INSERT, UPDATE or DELETE that reads `rows` as the table `appended_data`, with the columns `col1`,
    /// `col2` and so on. Many rows may take several runs. The values never become SQL text.
    pub fn execute_over(&self, sql: &str, types: &[Type], rows: impl Iterator<Item = Vec<Value>>) -> Result<()> {
        unsafe fn discard(appender: *mut ffi::duckdb_appender) {
            // SAFETY: both accept null. Without the clearing, destroying would write what an error left behind.
            unsafe {
                ffi::duckdb_appender_clear(*appender);
                ffi::duckdb_appender_destroy(appender);
            }
        }
        let (sql, count) = (c_string(sql)?, types.len() as u64);
        let columns = types.iter().map(|kind| kind.to_duckdb()).collect::<Result<Vec<_>>>()?;
        let mut appender = Owned(null_mut(), discard);
        // SAFETY: the arrays hold `count` entries, and a null appender is refused by each of these functions.
        unsafe {
            let (mut columns, name, out) = (raw(&columns), std::ptr::null(), &raw mut appender.0);
            let created = ffi::duckdb_appender_create_query(
                self.handle.0,
                sql.as_ptr(),
                count,
                columns.as_mut_ptr(),
                name,
                null_mut(),
                out,
            );
            let check = |state| match state {
                ffi::DuckDBSuccess => Ok(()),
                _ => Err(Error::database(text_of(ffi::duckdb_appender_error(appender.0)))),
            };
            check(created)?;
            for row in rows {
                for value in &row {
                    check(match value {
                        Value::Int(number) => ffi::duckdb_append_int64(appender.0, *number),
                        Value::Text(text) => {
                            ffi::duckdb_append_varchar_length(appender.0, text.as_ptr().cast(), text.len() as u64)
                        }
                        other => ffi::duckdb_append_value(appender.0, other.to_duckdb()?.0),
                    })?;
                }
                check(ffi::duckdb_appender_end_row(appender.0))?;
            }
            check(ffi::duckdb_appender_close(appender.0))
        }
    }

    /// Runs `work`, and interrupts this connection's statements once the signal is raised.
    pub fn interruptible<T>(&self, cancel: &Cancel, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = super::call::watched(work, || {
            if cancel.is_raised() {
                self.interrupt();
            }
        });
        result.map_err(|error| cancel.check().err().unwrap_or(error))
    }

    pub(super) fn interrupt(&self) {
        // SAFETY: the connection is alive, and any thread may interrupt it.
        unsafe { ffi::duckdb_interrupt(self.handle.0) }
    }

    pub(super) fn context(&self) -> Owned<ffi::duckdb_client_context> {
        let mut context = Owned(null_mut(), ffi::duckdb_destroy_client_context);
        // SAFETY: the connection is alive.
        unsafe { ffi::duckdb_connection_get_client_context(self.handle.0, &raw mut context.0) };
        context
    }
}
