//! Sees executed tasks into the catalog, or removes their files. A file is removed only when it is certain that no
//! catalog row names it.

use super::Compactor;
use crate::catalog::{Change, Verdict};
use crate::model::{Cancel, Error, Kind, Outcome, Result, Rewritten, SnapshotId, Status, Task, is_remote};
use crate::rewrite::{Context, parallel};

/// How often a merge catches up with new deletes before it gives way.
const CATCH_UPS: usize = 50;

/// A task that has been executed.
#[derive(Clone, Debug)]
pub struct Finished {
    pub task: Task,
    pub result: Result<Rewritten>,
}

impl Finished {
    /// Syncs its files. If that fails, they are removed.
    pub(super) fn secured(self, context: &Context) -> Self {
        let result = self.result.and_then(|rewritten| {
            let synced =
                context.cancel.check().and_then(|()| rewritten.files().try_for_each(|file| context.secure(file)));
            synced.inspect_err(|_| context.discard(rewritten.paths())).map(|()| rewritten)
        });
        Self { result, ..self }
    }
}

/// A task on its way to an outcome.
struct Pending {
    number: usize,
    task: Task,
    rewritten: Rewritten,
}

type Settled = (usize, (Outcome, Vec<String>));

impl Compactor {
    /// Commits tasks of one table, in as few snapshots as it can. For each it gives the outcome, and the paths of the
    /// files that were committed.
    pub fn commit(&self, batch: Vec<Finished>) -> Vec<(Outcome, Vec<String>)> {
        let (mut settled, mut pending) = (Vec::new(), Vec::new());
        for (number, Finished { task, result }) in batch.into_iter().enumerate() {
            match result {
                Err(error) => settled.push((number, (outcome(&task, Status::Failed, error), Vec::new()))),
                Ok(rewritten)
                    if task.kind == Kind::Minor
                        && rewritten.outputs.len() >= task.inputs.len()
                        && rewritten.rows() == task.input_rows() =>
                {
                    settled.push(self.abandon(
                        Pending { number, task, rewritten },
                        Status::Skipped,
                        "merged, the files would be no fewer",
                    ));
                }
                Ok(rewritten) => pending.push(Pending { number, task, rewritten }),
            }
        }
        let (minor, major): (Vec<_>, Vec<_>) =
            pending.into_iter().partition(|pending| pending.task.kind == Kind::Minor);
        for mut pending in [minor, major] {
            for attempt in 0..=CATCH_UPS {
                pending = self.present(pending, &mut settled);
                pending = self.attempt(pending, attempt < CATCH_UPS, &mut settled);
            }
        }
        self.remove_litter();
        settled.sort_by_key(|settled| settled.0);
        settled.into_iter().map(|settled| settled.1).collect()
    }

    /// Those whose files are all still there. A clean-up of orphans may have taken some.
    fn present(&self, pending: Vec<Pending>, settled: &mut Vec<Settled>) -> Vec<Pending> {
        let (context, folder) =
            (&self.context, pending.first().map_or("", |first| &first.task.definition.table.folder));
        let look = |pending: &Pending| {
            Ok(context
                .cancel
                .check()
                .and_then(|()| pending.rewritten.files().try_for_each(|file| context.expect(file))))
        };
        let width = if is_remote(folder) { context.limits.readers(folder) } else { 1 };
        let found = parallel::collect(width, &pending, look).unwrap_or_else(|error| vec![Err(error); pending.len()]);
        let mut present = Vec::new();
        for (pending, found) in pending.into_iter().zip(found) {
            match found {
                Ok(()) => present.push(pending),
                Err(error) => settled.push(self.abandon(
                    pending,
                    Status::Failed,
                    format!("an output is gone or damaged: {error}"),
                )),
            }
        }
        present
    }

    /// Gives back those that have caught up with new deletes, for another attempt.
    fn attempt(&self, pending: Vec<Pending>, may_catch_up: bool, settled: &mut Vec<Settled>) -> Vec<Pending> {
        let changes: Vec<_> =
            pending.iter().map(|pending| Change { task: &pending.task, rewritten: &pending.rewritten }).collect();
        let verdicts = match self.catalog.commit(&changes, self.options.keep_imported_files, self.cancel()) {
            Ok(verdicts) => verdicts,
            Err(error) => {
                settled.extend(pending.into_iter().map(|pending| self.after_lost_answer(pending, &error)));
                return Vec::new();
            }
        };
        let mut again = Vec::new();
        for (mut pending, verdict) in pending.into_iter().zip(verdicts) {
            let Pending { task, rewritten, .. } = &mut pending;
            let can_carry =
                may_catch_up && task.kind == Kind::Minor && !task.definition.table.writes_deletion_vectors();
            settled.push(match verdict {
                Verdict::Committed(snapshot) => committed(pending, Some(snapshot)),
                Verdict::Conflict(cause) => self.abandon(pending, Status::Conflict, cause),
                Verdict::DeletesChanged(_) if !can_carry => {
                    self.abandon(pending, Status::Conflict, "rows were deleted from its files meanwhile")
                }
                Verdict::DeletesChanged(present) => {
                    match Error::catch(|| self.context.catch_up(task, rewritten, present)) {
                        Ok(()) => {
                            again.push(pending);
                            continue;
                        }
                        Err(error) => self.abandon(
                            pending,
                            Status::Conflict,
                            format!("rows were deleted from its files meanwhile: {error}"),
                        ),
                    }
                }
            });
        }
        again
    }

    fn is_committed(&self, pending: &Pending) -> Result<bool> {
        // An interrupt must not stop us from finding out what to remove.
        self.catalog.is_committed(&pending.task.definition.table, &pending.rewritten, &Cancel::default())
    }

    fn after_lost_answer(&self, pending: Pending, error: &Error) -> Settled {
        if self.is_committed(&pending) == Ok(true) {
            committed(pending, None)
        } else {
            self.abandon(pending, Status::Failed, error)
        }
    }

    /// The files stay if the catalog names them, as when one result is committed twice, or if it cannot be asked.
    fn abandon(&self, pending: Pending, status: Status, reason: impl ToString) -> Settled {
        if self.is_committed(&pending) == Ok(false) {
            self.context.discard(pending.rewritten.paths());
        }
        (pending.number, (outcome(&pending.task, status, reason), Vec::new()))
    }

    pub(super) fn remove_litter(&self) {
        let litter = self.context.take_litter();
        if !litter.is_empty() {
            // What stays is an orphan, which `ducklake_delete_orphaned_files` finds.
            let _ = self.catalog.remove_through_ducklake(&litter.iter().map(String::as_str).collect::<Vec<_>>());
        }
    }
}

fn outcome(task: &Task, status: Status, reason: impl ToString) -> Outcome {
    Outcome::new(&task.definition.table, &task.partition, status, reason)
}

fn committed(Pending { number, task, rewritten }: Pending, snapshot: Option<SnapshotId>) -> Settled {
    let outcome = Outcome {
        files_processed: task.inputs.len() as u64,
        files_created: rewritten.outputs.len() as u64,
        rows: rewritten.rows(),
        bytes_read: task.input_bytes(),
        bytes_written: rewritten.files().map(|file| file.size).sum(),
        method: Some(rewritten.method),
        snapshot,
        duration: Some(rewritten.duration),
        ..outcome(&task, if task.kind == Kind::Minor { Status::Merged } else { Status::Rewritten }, &task.reason)
    };
    (number, (outcome, rewritten.outputs.into_iter().map(|output| output.stored.path).collect()))
}
