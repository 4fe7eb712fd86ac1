//! Hands many rows to one statement, without making SQL text of their values.

use std::ptr::{null, null_mut};

use libduckdb_sys as ffi;

use super::connection::Connection;
use super::handle::{Owned, c_string, raw_handles, text_of};
use super::value::{Type, Value};
use crate::model::{Error, Result};

impl Connection {
    /// Runs an INSERT, UPDATE or DELETE that reads `rows` as the table `appended_data`, with the columns `col1`,
    /// `col2` and so on. Many rows may take several runs.
    pub fn execute_over(&self, sql: &str, types: &[Type], rows: impl Iterator<Item = Vec<Value>>) -> Result<()> {
        let appender = Appender::new(self, sql, types)?;
        for row in rows {
            appender.append(&row)?;
        }
        appender.finish()
    }
}

/// It must not outlive its connection.
struct Appender(Owned<ffi::duckdb_appender>);

impl Appender {
    fn new(connection: &Connection, sql: &str, types: &[Type]) -> Result<Self> {
        let sql = c_string(sql)?;
        let columns = types.iter().map(|kind| kind.to_duckdb()).collect::<Result<Vec<_>>>()?;
        // SAFETY: it is null until DuckDB puts a handle of that kind in its place.
        let mut appender = Self(unsafe { Owned::new(null_mut(), discard) });
        // SAFETY: the array holds as many live types as is said. The table and its columns get their default names.
        let state = unsafe {
            ffi::duckdb_appender_create_query(
                connection.handle.raw(),
                sql.as_ptr(),
                columns.len() as u64,
                raw_handles(&columns).as_mut_ptr(),
                null(),
                null_mut(),
                appender.0.place(),
            )
        };
        appender.check(state)?;
        Ok(appender)
    }

    fn append(&self, row: &[Value]) -> Result<()> {
        let appender = self.0.raw();
        // SAFETY: the appender is alive, and copies each value.
        unsafe {
            for value in row {
                self.check(match value {
                    Value::Int(number) => ffi::duckdb_append_int64(appender, *number),
                    Value::Text(text) => {
                        ffi::duckdb_append_varchar_length(appender, text.as_ptr().cast(), text.len() as u64)
                    }
                    other => ffi::duckdb_append_value(appender, other.to_duckdb()?.raw()),
                })?;
            }
            self.check(ffi::duckdb_appender_end_row(appender))
        }
    }

    fn finish(self) -> Result<()> {
        // SAFETY: the appender is alive.
        self.check(unsafe { ffi::duckdb_appender_close(self.0.raw()) })
    }

    fn check(&self, state: ffi::duckdb_state) -> Result<()> {
        if state == ffi::DuckDBSuccess {
            return Ok(());
        }
        // SAFETY: the appender is alive or null, and owns its message.
        Err(Error::database(unsafe { text_of(ffi::duckdb_appender_error(self.0.raw())) }))
    }
}

/// Without the clearing, destroying would write the rows that an error left behind.
unsafe fn discard(appender: *mut ffi::duckdb_appender) {
    // SAFETY: both accept an appender that is null.
    unsafe {
        ffi::duckdb_appender_clear(*appender);
        ffi::duckdb_appender_destroy(appender);
    }
}
