//! What became of one problem.

use crate::model::{Error, Outcome, Result, SnapshotId, Status};
use crate::upkeep::check::{Problem, Severity};
use crate::upkeep::report::StepStatus;

/// One row of a repair's result.
#[derive(Clone, Debug)]
pub struct Repair {
    pub problem: Problem,
    pub status: StepStatus,
    /// What was done, or why nothing was.
    pub reason: String,
    pub snapshot: Option<SnapshotId>,
    pub loss: Option<Loss>,
}

/// The live rows that cannot be read.
#[derive(Clone, Debug)]
pub struct Loss {
    pub rows: u64,
    /// Such as `id: 100 to 199`.
    pub bounds: String,
}

impl Repair {
    pub(super) fn new(problem: Problem, status: StepStatus, reason: impl Into<String>) -> Self {
        Self { problem, status, reason: reason.into(), snapshot: None, loss: None }
    }

    /// For a problem that no repair mends.
    pub(super) fn left(problem: Problem) -> Self {
        let status = if problem.severity == Severity::Error { StepStatus::Failed } else { StepStatus::Skipped };
        let reason = problem.remedy.clone();
        Self::new(problem, status, reason)
    }

    /// A planned repair, after its commit has ended in this way. An interrupt stays an error.
    pub(super) fn after(self, committed: Result<Option<SnapshotId>>) -> Result<Self> {
        let (status, error) = match committed {
            Ok(snapshot) if self.loss.is_some() => return Ok(Self { status: StepStatus::Dropped, snapshot, ..self }),
            Ok(snapshot) => return Ok(Self { status: StepStatus::Repaired, snapshot, ..self }),
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(error @ (Error::Busy { .. } | Error::Deferred(_))) => (StepStatus::Conflict, error),
            Err(error) => (StepStatus::Failed, error),
        };
        Ok(Self { status, reason: error.to_string(), ..self })
    }
}

impl std::fmt::Display for Repair {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Some(path) = &self.problem.path {
            write!(f, "file '{path}': ")?;
        }
        write!(f, "{}; {}", self.problem.what, self.reason)
    }
}

/// The snapshot of one task's commit.
pub(super) fn snapshot_of(outcomes: Vec<Outcome>) -> Result<Option<SnapshotId>> {
    match outcomes.into_iter().next() {
        Some(outcome) if outcome.status.is_committed() => Ok(outcome.snapshot),
        Some(outcome) if outcome.status == Status::Conflict => Err(Error::Deferred(outcome.reason)),
        Some(outcome) => Err(Error::Lake(outcome.reason)),
        None => Err(Error::Internal("a repair's task has no outcome".into())),
    }
}
