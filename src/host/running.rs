//! The calls that are running in this process, so that one connection can watch another's.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::memory::release_free_memory;
use crate::model::Progress;

static RUNNING: Mutex<Vec<Arc<Running>>> = Mutex::new(Vec::new());

/// A call that has not ended yet.
pub struct Running {
    pub(super) database: usize,
    /// As `current_connection_id()` gives it.
    pub connection: u64,
    pub function: &'static str,
    pub started: Instant,
    pub progress: Progress,
}

/// Keeps a call on the list.
pub(super) struct RunningEntry(pub Arc<Running>);

impl RunningEntry {
    pub fn new(call: Running) -> Self {
        let call = Arc::new(call);
        RUNNING.lock().push(Arc::clone(&call));
        Self(call)
    }

    /// The other calls on the same database, oldest first.
    pub fn others(&self) -> Vec<Arc<Running>> {
        let is_other = |call: &&Arc<Running>| call.database == self.0.database && !Arc::ptr_eq(call, &self.0);
        RUNNING.lock().iter().filter(is_other).cloned().collect()
    }
}

impl Drop for RunningEntry {
    fn drop(&mut self) {
        let mut running = RUNNING.lock();
        running.retain(|call| !Arc::ptr_eq(call, &self.0));
        let was_last = running.is_empty();
        drop(running);
        if was_last {
            release_free_memory();
        }
    }
}
