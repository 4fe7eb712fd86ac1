//! What became of a group of files.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Method, Partition, SnapshotId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Merged,
    Rewritten,
    Planned,
    Skipped,
    Conflict,
    Failed,
}

impl Status {
    pub fn name(self) -> &'static str {
        ["merged", "rewritten", "planned", "skipped", "conflict", "failed"][self as usize]
    }
}

/// What became of a group, or of a file that was left alone: one row of a call's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub schema: String,
    pub table: String,
    pub partition: Option<String>,
    pub status: Status,
    pub reason: String,
    pub files_processed: u64,
    pub files_created: u64,
    pub rows: u64,
    pub bytes_read: u64,
    pub bytes_written: u64,
    pub method: Option<Method>,
    pub snapshot: Option<SnapshotId>,
    pub duration: Option<Duration>,
}

impl Outcome {
    /// With nothing processed.
    pub fn new(table: &crate::model::Table, partition: &Partition, status: Status, reason: impl ToString) -> Self {
        Self {
            schema: table.schema.clone(),
            table: table.name.clone(),
            partition: partition.label(),
            status,
            reason: reason.to_string(),
            files_processed: 0,
            files_created: 0,
            rows: 0,
            bytes_read: 0,
            bytes_written: 0,
            method: None,
            snapshot: None,
            duration: None,
        }
    }
}
