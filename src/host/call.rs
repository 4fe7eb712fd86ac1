//! A SQL function of ours, and one execution of it: its arguments, its caller's session, and the caller's wish to stop.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use libduckdb_sys as ffi;

use super::abi::{Instance, InterruptFlag};
use super::connection::Connection;
use super::ctrl_c::CtrlC;
use super::handle::Owned;
use super::output::Columns;
use super::running::{Running, RunningEntry};
use super::session;
use super::value::Value;
use crate::model::parallel::watched;
use crate::model::{Cancel, Error, Progress, Result};

/// What a function does: from a call to the rows of its result.
pub type Body = fn(&Call) -> Result<Vec<Vec<Value>>>;

/// Every argument takes any type, so that the function itself can say what is wrong with one.
pub struct Function {
    pub name: &'static str,
    pub required: &'static [&'static str],
    /// The names of further positional arguments, which may be left out.
    pub optional: &'static [&'static str],
    pub named: Vec<&'static str>,
    pub columns: Columns,
    /// Called once for each execution, and never by EXPLAIN, DESCRIBE or PREPARE.
    pub run: Body,
}

impl Function {
    /// Runs the function until it ends or the caller stops it.
    pub(super) fn execute(&self, call: &Call) -> Result<Vec<Vec<Value>>> {
        match call.until_stopped(|| (self.run)(call)) {
            // Given a row, DuckDB raises its own interrupt error before anyone sees the row.
            Err(Error::Interrupted) if call.is_interrupted() => Ok(vec![vec![Value::Null; self.columns.len()]]),
            result => result,
        }
    }
}

/// What was learned about DuckDB at load.
#[derive(Clone, Copy)]
pub(super) struct Host {
    pub instance: Instance,
    pub interrupt: Option<InterruptFlag>,
}

/// What binding learns about a call. A prepared statement is bound once, and may be executed many times.
pub(super) struct BoundCall {
    pub arguments: BTreeMap<&'static str, Value>,
    pub caller: Owned<ffi::duckdb_client_context>,
    pub from_main_thread: bool,
}

/// One execution of a function, for as long as it runs.
pub struct Call<'a> {
    host: Host,
    bound: &'a BoundCall,
    arguments: &'a BTreeMap<&'static str, Value>,
    listed: Arc<RunningEntry>,
    /// Raised when the caller interrupts the query, or presses Ctrl-C.
    pub cancel: Cancel,
}

// SAFETY: a call is only read, and DuckDB keeps what it points at alive until the function returns.
unsafe impl Sync for Call<'_> {}

impl<'a> Call<'a> {
    pub(super) fn new(host: Host, function: &'static str, bound: &'a BoundCall) -> Self {
        let listed = RunningEntry::new(Running {
            database: host.instance.id(),
            // SAFETY: the caller's context is alive.
            connection: unsafe { ffi::duckdb_client_context_get_connection_id(bound.caller.raw()) },
            function,
            started: Instant::now(),
            progress: Progress::default(),
        });
        Self { host, bound, arguments: &bound.arguments, listed: Arc::new(listed), cancel: Cancel::default() }
    }

    /// The same call, as if it had been given these arguments in place of its own.
    pub fn with_arguments<'b>(&'b self, arguments: &'b BTreeMap<&'static str, Value>) -> Call<'b> {
        Call { arguments, listed: Arc::clone(&self.listed), cancel: self.cancel.clone(), ..*self }
    }

    /// `None` where the argument was left out, and `Value::Null` where it was given as NULL.
    pub fn argument(&self, name: &str) -> Option<&Value> {
        self.arguments.get(name)
    }

    /// A new connection, which reaches files as the caller's does.
    pub fn connect(&self) -> Result<Connection> {
        // SAFETY: the caller's connection keeps the instance alive.
        let connection = unsafe { Connection::open(self.host.instance) }?;
        // SAFETY: the caller's context is alive.
        let mut settings = unsafe { session::settings_for(self.bound.caller.raw()) }?;
        settings.retain(|wanted| connection.setting(&wanted.name).as_ref() != Ok(&wanted.value));
        connection.with_session(settings.into())
    }

    /// A setting as the caller's session has it. An unknown one is NULL.
    pub fn setting(&self, name: &str) -> Result<Value> {
        // SAFETY: the caller's context is alive.
        unsafe { session::setting(self.bound.caller.raw(), name) }
    }

    /// Where the call says how far it is, for `compaction_progress`.
    pub fn progress(&self) -> Progress {
        self.listed.0.progress.clone()
    }

    /// The other calls that are running on this database.
    pub fn others(&self) -> Vec<Arc<Running>> {
        self.listed.others()
    }

    /// Runs `work`, and raises `cancel` when the caller wants it to stop.
    pub(super) fn until_stopped<T>(&self, work: impl FnOnce() -> T) -> T {
        let ctrl_c = if self.bound.from_main_thread { CtrlC::watch() } else { None };
        watched(work, || {
            if self.is_interrupted() || ctrl_c.as_ref().is_some_and(CtrlC::was_pressed) {
                self.cancel.raise();
            }
        })
    }

    /// Whether DuckDB knows of an interrupt. It does not know of Ctrl-C in Python.
    pub(super) fn is_interrupted(&self) -> bool {
        // SAFETY: the caller's context is alive.
        self.host.interrupt.is_some_and(|flag| unsafe { flag.is_raised(self.bound.caller.raw()) })
    }
}
