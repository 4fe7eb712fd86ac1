//! What became of a group of files.

use std::time::Duration;

use crate::model::{DataFile, Error, FileId, History, Method, Overlap, Partition, SnapshotId, Table, TableId, Task};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Committed, with its history kept.
    Merged,
    /// Committed, with its history begun anew.
    Rewritten,
    /// Committed: delete files were written anew, so that the change feed dates their deletes right.
    Dated,
    Planned,
    Skipped,
    /// Another commit changed its files first. That is no failure: a new plan can succeed at once.
    Conflict,
    Failed,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Merged => "merged",
            Self::Rewritten => "rewritten",
            Self::Dated => "dated",
            Self::Planned => "planned",
            Self::Skipped => "skipped",
            Self::Conflict => "conflict",
            Self::Failed => "failed",
        }
    }

    pub fn is_committed(self) -> bool {
        matches!(self, Self::Merged | Self::Rewritten | Self::Dated)
    }
}

/// What became of a group, or of a file that was left alone: one row of a call's result.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub table_id: TableId,
    pub schema: String,
    pub table: String,
    pub partition: Option<String>,
    pub status: Status,
    pub reason: String,
    /// The `Error::File` of the missing or damaged file that a failed outcome is about.
    pub bad_file: Option<Error>,
    /// Whether it is skipped only because the call's budget had no room for it, and so is still due.
    pub deferred: bool,
    /// Whether it is about a flush alone, and about no compaction.
    pub is_flush: bool,
    /// The inlined rows that it took out of the catalog.
    pub rows_flushed: u64,
    pub files_processed: u64,
    pub files_created: u64,
    pub rows: u64,
    pub bytes_read: u64,
    pub bytes_written: u64,
    pub method: Option<Method>,
    pub snapshot: Option<SnapshotId>,
    pub duration: Option<Duration>,
    pub overlap: Option<Overlap>,
    /// In a dry run, the data and delete files that would leave the catalog at the commit.
    pub replaces: Vec<FileId>,
    /// In a dry run, those that only earlier snapshots would read afterwards.
    pub ends: Vec<FileId>,
}

impl Outcome {
    /// With nothing processed.
    pub fn new(table: &Table, partition: &Partition, status: Status, reason: impl ToString) -> Self {
        Self {
            table_id: table.id,
            schema: table.schema.clone(),
            table: table.name.clone(),
            partition: partition.label(),
            status,
            reason: reason.to_string(),
            bad_file: None,
            deferred: false,
            is_flush: false,
            rows_flushed: 0,
            files_processed: 0,
            files_created: 0,
            rows: 0,
            bytes_read: 0,
            bytes_written: 0,
            method: None,
            snapshot: None,
            duration: None,
            overlap: None,
            replaces: Vec::new(),
            ends: Vec::new(),
        }
    }

    /// A dry run's row for a file that no group takes.
    pub fn of_file_left_alone(table: &Table, partition: &Partition, file: &DataFile, reason: &str) -> Self {
        let name = file.stored.path.strip_prefix(&table.folder).unwrap_or(&file.stored.path);
        let skipped = Self::new(table, partition, Status::Skipped, format!("'{name}': {reason}"));
        Self { files_processed: 1, rows: file.rows, ..skipped }
    }

    /// With nothing processed. A task that will not be committed does not reach its overlap, and so shows none.
    pub fn of_task(task: &Task, status: Status, reason: impl ToString) -> Self {
        let mut outcome = Self::new(task.table(), &task.partition, status, reason);
        outcome.is_flush = task.is_flush;
        if status.is_committed() || status == Status::Planned {
            outcome.overlap = task.overlap;
            outcome.files_processed = task.rewritten_files().count() as u64;
            outcome.bytes_read = task.input_bytes();
            outcome.rows = match task.history {
                History::FilesExpired => task.live_input_rows(),
                _ => task.expired_rows.len(),
            };
            outcome.rows_flushed = task.inlined_inputs().map(|input| input.rows).sum();
        }
        outcome
    }
}
