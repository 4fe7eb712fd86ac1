//! What a step of upkeep has done, or why it has not.

use crate::model::{Error, FileId, Result, Table, Timestamp};

/// In the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Repair,
    ExpireRows,
    Flush,
    Compact,
    Expire,
    Cleanup,
    Orphans,
}

impl Step {
    pub fn name(self) -> &'static str {
        match self {
            Self::Repair => "repair",
            Self::ExpireRows => "expire_rows",
            Self::Flush => "flush",
            Self::Compact => "compact",
            Self::Expire => "expire",
            Self::Cleanup => "cleanup",
            Self::Orphans => "orphans",
        }
    }

    /// Runs the step. An error in it becomes a report, so that the later steps still run. Only an interrupt stops them.
    ///
    /// `work` gets the time at which it begins. Under a retention of zero, all that earlier steps did is then due.
    pub fn attempt(self, work: impl FnOnce(Timestamp) -> Result<Vec<Report>>) -> Result<Vec<Report>> {
        match work(Timestamp::now()) {
            Err(error) => Ok(vec![Report::of_error(self, None, error)?]),
            reports => reports,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepStatus {
    Repaired,
    /// Rows that could not be read were given up.
    Dropped,
    Flushed,
    Expired,
    Removed,
    /// Deleted values are still stored.
    Retained,
    Planned,
    Skipped,
    /// Other commits kept getting in the way. The next call tries again.
    Conflict,
    Failed,
}

impl StepStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Repaired => "repaired",
            Self::Dropped => "dropped",
            Self::Flushed => "flushed",
            Self::Expired => "expired",
            Self::Removed => "removed",
            Self::Retained => "retained",
            Self::Planned => "planned",
            Self::Skipped => "skipped",
            Self::Conflict => "conflict",
            Self::Failed => "failed",
        }
    }

    pub fn has_changed_the_lake(self) -> bool {
        matches!(self, Self::Repaired | Self::Dropped | Self::Flushed | Self::Expired | Self::Removed)
    }
}

/// What a step has done, or in a dry run would do.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Done {
    /// Those that were flushed, or have expired.
    pub rows: u64,
    pub files_created: u64,
    pub bytes_written: u64,
    pub snapshots_expired: u64,
    pub files_removed: u64,
    pub bytes_removed: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub step: Step,
    /// `None` for the lake as a whole.
    pub table: Option<Table>,
    pub status: StepStatus,
    pub reason: String,
    pub done: Done,
    /// From when a call can erase what is retained. `None` where waiting will not help.
    pub retained_until: Option<Timestamp>,
    /// In a dry run, the data and delete files that only earlier snapshots would read after this step.
    pub ends: Vec<FileId>,
}

impl Report {
    pub fn new(step: Step, table: Option<&Table>, status: StepStatus, reason: impl Into<String>) -> Self {
        Self {
            step,
            table: table.cloned(),
            status,
            reason: reason.into(),
            done: Done::default(),
            retained_until: None,
            ends: Vec::new(),
        }
    }

    pub fn skipped(step: Step, reason: impl Into<String>) -> Self {
        Self::new(step, None, StepStatus::Skipped, reason)
    }

    /// An interrupt stays an error.
    pub fn of_error(step: Step, table: Option<&Table>, error: Error) -> Result<Self> {
        let status = match error {
            Error::Interrupted => return Err(error),
            Error::Busy { .. } => StepStatus::Conflict,
            _ => StepStatus::Failed,
        };
        Ok(Self::new(step, table, status, error.to_string()))
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.step.name())?;
        if let Some(table) = &self.table {
            write!(f, " of {table}")?;
        }
        write!(f, " ({}): {}", self.status.name(), self.reason)
    }
}
