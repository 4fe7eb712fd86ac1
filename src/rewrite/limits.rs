//! How a call's threads and memory are shared out.

use crate::model::is_remote;
use crate::model::size::MIB;

/// The most requests to remote storage that are in flight.
const REQUESTS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub threads: usize,
    pub memory: u64,
}

impl Limits {
    /// Each thread needs room for a few row groups, so little memory means few threads.
    pub fn new(threads: usize, memory: u64) -> Self {
        Self { threads: threads.min((memory / (64 * MIB)) as usize).max(1), memory }
    }

    /// The most that the pieces of one row group may take once they are decoded.
    pub(super) fn row_group_memory(&self) -> u64 {
        (self.memory / (4 * (self.threads as u64 + 1))).clamp(MIB, 64 * MIB)
    }

    /// Threads that read a little of many files in this folder.
    pub fn readers(&self, folder: &str) -> usize {
        if is_remote(folder) { REQUESTS } else { self.threads }
    }

    /// Tasks that write small files to this folder at once. Each upload holds a few buffers of 5 MiB.
    pub fn writers(&self, folder: &str) -> usize {
        self.readers(folder).min((self.memory / (32 * MIB)).max(1) as usize)
    }

    /// Requests in flight for one of so many tasks, whose files have this size.
    pub(super) fn requests(&self, size: u64, tasks: usize) -> usize {
        let affordable = (self.memory / 8).min(64 * MIB) / size.clamp(1, super::reader::SMALL_FILE);
        (REQUESTS.min(affordable as usize) / tasks).max(1)
    }
}
