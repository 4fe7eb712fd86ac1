//! Syncs a large local file while it is still being written, so that the disk works while we compute. The sync before
//! the commit then has little left to do.

use std::fs::OpenOptions;
use std::io;
use std::path::PathBuf;
use std::thread::JoinHandle;

use crate::model::parallel;

/// Fewer new bytes are not worth a sync.
const FEWEST_BYTES: usize = 4 << 20;

pub struct EarlySync {
    path: PathBuf,
    unsynced_bytes: usize,
    running: Option<JoinHandle<io::Result<()>>>,
}

impl EarlySync {
    pub fn new(path: PathBuf) -> Self {
        Self { path, unsynced_bytes: 0, running: None }
    }

    pub fn wrote(&mut self, bytes: usize) {
        self.unsynced_bytes += bytes;
    }

    /// Begins a sync if enough has been written, and the last one has ended.
    pub fn begin(&mut self) -> io::Result<()> {
        let is_running = self.running.as_ref().is_some_and(|sync| !sync.is_finished());
        if is_running || self.unsynced_bytes < FEWEST_BYTES {
            return Ok(());
        }
        self.wait()?;
        self.unsynced_bytes = 0;
        let file = OpenOptions::new().write(true).open(&self.path)?;
        // Where the process may start no thread, all is left to the last sync.
        self.running = parallel::spawn_unscoped(move || file.sync_data()).ok();
        Ok(())
    }

    /// Its error must fail the file: the system reports a lost write only once, so a later sync would succeed.
    pub fn wait(&mut self) -> io::Result<()> {
        match self.running.take() {
            Some(sync) => sync.join().unwrap_or_else(|_| Err(io::Error::other("a sync has panicked"))),
            None => Ok(()),
        }
    }
}

impl Drop for EarlySync {
    fn drop(&mut self) {
        // Only an abandoned file still has one running.
        let _ = self.wait();
    }
}
