//! How a call's threads and memory are shared out.

use crate::model::size::MIB;
use crate::model::{Sorting, is_remote};

/// The most requests to remote storage that are in flight.
const REQUESTS: usize = 32;
/// What each thread is meant to hold at most.
const THREAD_MEMORY: u64 = 64 * MIB;
/// The part of that which is for the pieces of its row group.
const ROW_GROUP_MEMORY: u64 = 58 * MIB;
/// A file up to this size is read whole, at once.
pub const SMALL_FILE: u64 = 4 * MIB;

/// The threads and the memory of one call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub threads: usize,
    pub memory: u64,
}

impl Limits {
    /// Each thread needs room for a few row groups, so little memory means few threads.
    pub fn new(threads: usize, memory: u64) -> Self {
        let affordable = (memory / THREAD_MEMORY) as usize;
        Self { threads: threads.min(affordable).max(1), memory }
    }

    /// Threads that read a little of many files in this folder.
    pub fn readers(&self, folder: &str) -> usize {
        if is_remote(folder) { REQUESTS } else { self.threads }
    }

    /// Tasks that write small files to this folder at once. Each upload holds a few buffers of 5 MiB.
    pub fn writers(&self, folder: &str) -> usize {
        let affordable = (self.memory / (32 * MIB)).max(1) as usize;
        self.readers(folder).min(affordable)
    }

    /// What each of so many tasks that run at once may take.
    pub(super) fn share(self, tasks: usize) -> TaskShare {
        TaskShare { of: self, tasks }
    }
}

/// One task's part of a call's limits.
#[derive(Clone, Copy, Debug)]
pub struct TaskShare {
    of: Limits,
    tasks: usize,
}

impl From<Sorting> for TaskShare {
    fn from(Sorting { threads, memory, beside, .. }: Sorting) -> Self {
        Limits::new(threads, memory).share(beside.max(1))
    }
}

impl TaskShare {
    /// The record of a sort within this share.
    pub fn sorting(&self, checksum: u32) -> Sorting {
        Sorting { checksum, threads: self.of.threads, memory: self.of.memory, beside: self.tasks }
    }

    pub fn threads(&self) -> usize {
        self.of.threads.div_ceil(self.tasks)
    }

    pub fn memory(&self) -> u64 {
        self.of.memory / self.tasks as u64
    }

    /// The most that the pieces of one row group may take once they are decoded.
    pub fn row_group_memory(&self) -> u64 {
        (self.of.memory / (4 * (self.of.threads as u64 + 1))).clamp(MIB, ROW_GROUP_MEMORY)
    }

    /// The most that all row groups may take that are being built, or wait to be written.
    pub fn memory_under_way(&self) -> u64 {
        self.threads() as u64 * THREAD_MEMORY
    }

    /// Requests in flight for remote files of this size.
    pub fn requests(&self, file_size: u64) -> usize {
        let buffers = (self.of.memory / 8).min(64 * MIB);
        let affordable = (buffers / file_size.clamp(1, SMALL_FILE)) as usize;
        (REQUESTS.min(affordable) / self.tasks).max(1)
    }
}
