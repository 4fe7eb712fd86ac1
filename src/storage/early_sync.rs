//! Syncs a large local file while it is still being written, so that the disk works while we compute. The sync before
//! the commit then has little left to do.

use std::fs::OpenOptions;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::io_thread::IoThread;

/// Fewer new bytes are not worth a sync.
const FEWEST_BYTES: usize = 4 << 20;

pub struct EarlySync {
    path: PathBuf,
    unsynced_bytes: usize,
    syncing: IoThread,
}

impl EarlySync {
    pub fn new(path: PathBuf) -> Self {
        Self { path, unsynced_bytes: 0, syncing: IoThread::default() }
    }

    pub fn wrote(&mut self, bytes: usize) {
        self.unsynced_bytes += bytes;
    }

    /// Begins a sync if enough has been written, and the last one has ended.
    pub fn begin(&mut self) -> io::Result<()> {
        if self.syncing.is_busy() || self.unsynced_bytes < FEWEST_BYTES {
            return Ok(());
        }
        self.unsynced_bytes = 0;
        let file = Arc::new(OpenOptions::new().write(true).open(&self.path)?);
        self.syncing.begin(move || file.sync_data())
    }

    /// Its error must fail the file: the system reports a lost write only once, so a later sync would succeed.
    pub fn wait(&mut self) -> io::Result<()> {
        self.syncing.wait()
    }
}
