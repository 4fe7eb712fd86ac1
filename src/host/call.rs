//! One execution of a table function: its arguments, its caller's session, and the caller's wish to stop.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::thread::ThreadId;
use std::time::Instant;

use libduckdb_sys as ffi;

use super::ctrl_c::CtrlC;
use super::function::{Function, Host, Rows};
use super::running::{Listed, Running};
use super::{Connection, Owned, Value, session};
use crate::model::{Cancel, Error, Progress, Result};

/// A function with its arguments.
pub(super) struct Bound {
    pub arguments: BTreeMap<&'static str, Value>,
    pub caller: Owned<ffi::duckdb_client_context>,
    /// The caller's. Binding happens there, and execution on any thread.
    pub thread: ThreadId,
    pub from_main_thread: bool,
}

pub struct Call<'a> {
    host: Host,
    bound: &'a Bound,
    listed: Listed,
    /// Raised when the caller interrupts the query, or presses Ctrl-C.
    pub cancel: Cancel,
}

// SAFETY: a call is only read, and DuckDB keeps what it points at alive until the function returns.
unsafe impl Sync for Call<'_> {}

impl<'a> Call<'a> {
    pub(super) fn new(host: Host, function: &Function, bound: &'a Bound) -> Self {
        let listed = Listed::new(Running {
            database: host.instance.id(),
            // SAFETY: the caller's context is alive.
            connection: unsafe { ffi::duckdb_client_context_get_connection_id(bound.caller.0) },
            function: function.name,
            started: Instant::now(),
            progress: Progress::default(),
        });
        Self { host, bound, listed, cancel: Cancel::default() }
    }

    /// `None` where the argument was left out, and `Value::Null` where it was given as NULL.
    pub fn argument(&self, name: &str) -> Option<&Value> {
        self.bound.arguments.get(name)
    }

    pub fn connect(&self) -> Result<Connection> {
        // SAFETY: the caller's connection keeps the instance alive.
        let new = unsafe { Connection::open(self.host.instance) }?;
        let session = session::for_caller(&new, |name| self.setting(name))?;
        Ok(new.with_session(Arc::new(session)))
    }

    /// A setting as the caller's session has it. An unknown one is NULL.
    pub fn setting(&self, name: &str) -> Result<Value> {
        // SAFETY: the caller's context is alive.
        unsafe { session::setting(self.bound.caller.0, name) }
    }

    pub fn progress(&self) -> Progress {
        self.listed.0.progress.clone()
    }

    /// The other calls that are running on this database.
    pub fn others(&self) -> Vec<Arc<Running>> {
        self.listed.others()
    }

    pub(super) fn run(&self, function: &Function) -> Result<Rows> {
        let ctrl_c = self.bound.from_main_thread.then(CtrlC::watch).flatten();
        let look = || {
            if self.is_interrupted() || ctrl_c.as_ref().is_some_and(CtrlC::was_pressed) {
                self.cancel.raise();
            }
        };
        match watched(|| (function.run)(self), look) {
            // Given a row, DuckDB raises its own interrupt error before anyone sees the row.
            Err(Error::Interrupted) if self.is_interrupted() => Ok(vec![vec![Value::Null; function.columns.len()]]),
            result => result,
        }
    }

    fn is_interrupted(&self) -> bool {
        // SAFETY: the caller's context is alive.
        self.host.interrupt.is_some_and(|flag| unsafe { flag.is_raised(self.bound.caller.0) })
    }
}

/// Runs `work` while another thread calls `look` many times a second.
pub(super) fn watched<T>(work: impl FnOnce() -> T, look: impl Fn() + Send) -> T {
    std::thread::scope(|scope| {
        let (_working, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            while done.recv_timeout(Cancel::POLL) == Err(mpsc::RecvTimeoutError::Timeout) {
                look();
            }
        });
        work()
    })
}
