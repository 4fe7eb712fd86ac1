//! A task on its way from its execution to its rows in the result.

use crate::model::{Error, History, Outcome, Rewritten, SnapshotId, Status, Task};

/// An input that was taken out of its task, since it or one of its delete files is missing or damaged.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct BadFile {
    pub path: String,
    pub cause: String,
}

/// A task that has been executed. Its bad files are no longer among its inputs.
pub struct Executed {
    /// Its place among the tasks that were started together.
    pub number: usize,
    pub task: Task,
    pub bad_files: Vec<BadFile>,
    pub written: Result<Rewritten, TaskEnding>,
}

/// How a task ended.
#[derive(Clone, Debug)]
pub enum TaskEnding {
    Committed(Box<Rewritten>, SnapshotId),
    /// Its outputs were no fewer than its inputs.
    NoGain,
    /// Without its bad files, too few inputs were left.
    NothingLeft,
    /// The budget ran out.
    Deferred(String),
    Conflict(String),
    /// With an `Error::LaterSchema`, which a new plan can mend.
    NeedsNewPlan(Error),
    Failed(String),
}

impl From<Error> for TaskEnding {
    fn from(error: Error) -> Self {
        match error {
            Error::Deferred(cause) => Self::Deferred(cause),
            Error::LaterSchema { .. } => Self::NeedsNewPlan(error),
            error => Self::Failed(error.to_string()),
        }
    }
}

/// A task whose files are committed or removed.
pub struct Ended {
    pub number: usize,
    pub task: Task,
    pub bad_files: Vec<BadFile>,
    pub ending: TaskEnding,
}

impl Ended {
    /// A row for each bad file, and one for the task.
    pub fn outcomes(&self) -> Vec<Outcome> {
        let mut outcomes = self.outcomes_of_bad_files();
        outcomes.extend(self.own_outcome());
        outcomes
    }

    pub fn outcomes_of_bad_files(&self) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        for BadFile { path, cause } in &self.bad_files {
            let error = Error::file(path, cause);
            let reason = format!("{error}; it was set aside");
            outcomes.push(Outcome { bad_file: Some(error), ..self.outcome(Status::Failed, reason) });
        }
        outcomes
    }

    fn own_outcome(&self) -> Option<Outcome> {
        Some(match &self.ending {
            TaskEnding::Committed(rewritten, snapshot) => self.committed(rewritten, *snapshot),
            TaskEnding::NoGain => self.outcome(Status::Skipped, "merged, the files would be no fewer"),
            TaskEnding::NothingLeft => return None,
            TaskEnding::Deferred(cause) => Outcome { deferred: true, ..self.outcome(Status::Skipped, cause) },
            TaskEnding::Conflict(cause) => self.outcome(Status::Conflict, cause),
            TaskEnding::NeedsNewPlan(error) => self.outcome(Status::Failed, error),
            TaskEnding::Failed(cause) => self.outcome(Status::Failed, cause),
        })
    }

    fn committed(&self, rewritten: &Rewritten, snapshot: SnapshotId) -> Outcome {
        let status = match self.task.history {
            History::Kept { .. } => Status::Merged,
            History::BegunAnew => Status::Rewritten,
            History::DeletesFolded => Status::Dated,
            History::FilesExpired | History::RowsExpired => {
                return Outcome { snapshot: Some(snapshot), ..self.outcome(Status::Rewritten, &self.task.reason) };
            }
        };
        // A flush counts every file that it writes.
        let files_created = if self.task.is_flush { rewritten.files().count() } else { rewritten.outputs.len() };
        Outcome {
            files_created: files_created as u64,
            rows: rewritten.rows(),
            bytes_written: rewritten.bytes(),
            method: if status == Status::Dated { None } else { Some(rewritten.method) },
            snapshot: Some(snapshot),
            duration: Some(rewritten.duration),
            ..self.outcome(status, &self.task.reason)
        }
    }

    fn outcome(&self, status: Status, reason: impl ToString) -> Outcome {
        Outcome::of_task(&self.task, status, reason)
    }
}
