//! Sees executed tasks into the catalog, or removes their files. A file is removed only when it is certain that no
//! catalog row names it.

use super::Compactor;
use crate::catalog::{Batch, Change, Commit, Verdict};
use crate::model::parallel;
use crate::model::{Cancel, Error, Kind, Outcome, Result, Rewritten, SnapshotId, Status, StoredFile, Task, is_remote};
use crate::rewrite::Rewriter;

/// How often a commit is repeated, mostly to catch up with new deletes, before it gives way.
const CATCH_UPS: usize = 50;

/// A task that has been executed.
#[derive(Clone, Debug)]
pub struct Finished {
    pub task: Task,
    pub result: Result<Rewritten>,
}

impl Finished {
    /// Syncs its files. If that fails, they are removed.
    pub(super) fn secured(self, rewriter: &Rewriter) -> Self {
        let result = self.result.and_then(|rewritten| {
            let synced = rewriter
                .cancel()
                .check()
                .and_then(|()| rewritten.files().try_for_each(|file| rewriter.storage().sync(file)));
            synced.inspect_err(|_| rewriter.storage().discard(rewritten.paths())).map(|()| rewritten)
        });
        Self { result, ..self }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Executed {
    Here,
    /// Someone else may have committed the same results.
    Elsewhere,
}

/// A task on its way to an outcome.
struct Pending {
    number: usize,
    task: Task,
    rewritten: Rewritten,
}

impl Pending {
    fn change(&self) -> Change<'_> {
        Change { task: &self.task, rewritten: &self.rewritten }
    }
}

type Settled = (usize, (Outcome, Vec<String>));

/// What has become of a batch's tasks so far.
#[derive(Default)]
struct Ledger {
    settled: Vec<Settled>,
    /// Their files are still there.
    abandoned: Vec<(Pending, Status, String)>,
    /// The snapshot of a COMMIT that was sent and then failed, and so may have taken effect.
    in_doubt: Option<SnapshotId>,
}

impl Ledger {
    fn abandon(&mut self, pending: Pending, status: Status, reason: impl ToString) {
        self.abandoned.push((pending, status, reason.to_string()));
    }
}

impl Compactor {
    /// Commits tasks of one table, in as few snapshots as it can. For each it gives the outcome, and the paths of the
    /// files that were committed.
    pub fn commit(&self, batch: Vec<Finished>) -> Vec<(Outcome, Vec<String>)> {
        self.settle(batch, Executed::Elsewhere)
    }

    pub(super) fn settle(&self, batch: Vec<Finished>, executed: Executed) -> Vec<(Outcome, Vec<String>)> {
        let (mut ledger, mut pending) = (Ledger::default(), Vec::new());
        for (number, Finished { task, result }) in batch.into_iter().enumerate() {
            match result {
                Err(error) => {
                    let status = if let Error::Deferred(_) = error { Status::Skipped } else { Status::Failed };
                    ledger.settled.push((number, (outcome(&task, status, error), Vec::new())));
                }
                Ok(rewritten) if gains_nothing(&task, &rewritten) => {
                    let reason = "merged, the files would be no fewer";
                    ledger.abandon(Pending { number, task, rewritten }, Status::Skipped, reason);
                }
                Ok(rewritten) => pending.push(Pending { number, task, rewritten }),
            }
        }
        let (minor, major): (Vec<_>, Vec<_>) =
            pending.into_iter().partition(|pending| pending.task.kind() == Kind::Minor);
        for mut pending in [minor, major] {
            let mut attempts = 0;
            while !pending.is_empty() {
                pending = self.attempt(pending, attempts < CATCH_UPS, &mut ledger);
                attempts += 1;
            }
            self.close(&mut ledger, executed);
        }
        self.remove_litter();
        ledger.settled.sort_by_key(|settled| settled.0);
        ledger.settled.into_iter().map(|settled| settled.1).collect()
    }

    /// Gives back those that are worth another attempt.
    fn attempt(&self, pending: Vec<Pending>, may_repeat: bool, ledger: &mut Ledger) -> Vec<Pending> {
        let changes: Vec<_> = pending.iter().map(Pending::change).collect();
        let last_look = |changes: &[Change]| self.look_for_outputs(changes)?.into_iter().collect();
        let batch = Batch { changes: &changes, keep_imported: self.options.keep_imported_files, last_look: &last_look };
        let Commit { verdicts, sent } = self.catalog.commit(&batch, self.cancel());
        let verdicts = match verdicts {
            Ok(verdicts) => verdicts,
            Err(error @ Error::File { .. }) if may_repeat => return self.still_whole(pending, &error, ledger),
            Err(error) => {
                ledger.in_doubt = sent;
                pending.into_iter().for_each(|pending| ledger.abandon(pending, Status::Failed, &error));
                return Vec::new();
            }
        };
        let mut again = Vec::new();
        for (mut pending, verdict) in pending.into_iter().zip(verdicts) {
            let Pending { task, rewritten, .. } = &mut pending;
            let can_carry =
                may_repeat && task.kind() == Kind::Minor && !task.definition.table.writes_deletion_vectors();
            let deleted = "rows were deleted from its files meanwhile";
            match verdict {
                Verdict::Committed(snapshot) => ledger.settled.push(committed(pending, snapshot)),
                Verdict::Conflict(cause) => ledger.abandon(pending, Status::Conflict, cause),
                Verdict::DeletesChanged(_) if !can_carry => ledger.abandon(pending, Status::Conflict, deleted),
                Verdict::DeletesChanged(present) => {
                    match Error::catch(|| self.rewriter.catch_up(task, rewritten, present)) {
                        Ok(()) => again.push(pending),
                        Err(error) => ledger.abandon(pending, Status::Conflict, format!("{deleted}: {error}")),
                    }
                }
            }
        }
        again
    }

    /// For each change, whether its files are all still there. A clean-up of orphans may have taken some.
    fn look_for_outputs(&self, changes: &[Change]) -> Result<Vec<Result<()>>> {
        let (rewriter, folder) =
            (&self.rewriter, changes.first().map_or("", |first| &first.task.definition.table.folder));
        let (storage, width) =
            (rewriter.storage().uncached()?, if is_remote(folder) { rewriter.limits().readers(folder) } else { 1 });
        parallel::collect(width, changes, |change| {
            rewriter.cancel().check().map(|()| change.rewritten.files().try_for_each(|file| storage.expect(file)))
        })
    }

    /// After the last look has failed with `error`, abandons the tasks that have lost a file.
    fn still_whole(&self, pending: Vec<Pending>, error: &Error, ledger: &mut Ledger) -> Vec<Pending> {
        let found = self.look_for_outputs(&pending.iter().map(Pending::change).collect::<Vec<_>>());
        let found = found.unwrap_or_else(|_| vec![Err(error.clone()); pending.len()]);
        let mut whole = Vec::new();
        for (pending, found) in pending.into_iter().zip(found) {
            match found {
                Ok(()) => whole.push(pending),
                Err(error) => ledger.abandon(pending, Status::Failed, format!("an output is gone or damaged: {error}")),
            }
        }
        whole
    }

    /// Removes the files of the abandoned tasks, unless the catalog names them or may do so.
    fn close(&self, ledger: &mut Ledger, executed: Executed) {
        let (abandoned, in_doubt) = (std::mem::take(&mut ledger.abandoned), ledger.in_doubt.take());
        let Some((first, ..)) = abandoned.first() else { return };
        // An interrupt must not stop us from finding out what to remove.
        let regardless = Cancel::default();
        let known = match (in_doubt, executed) {
            (None, Executed::Here) => Ok(Default::default()),
            _ => in_doubt
                .map_or(Ok(()), |snapshot| self.catalog.await_snapshot(snapshot, &regardless))
                .and_then(|()| self.catalog.known_paths(&first.task.definition.table, &regardless)),
        };
        for (pending, status, mut reason) in abandoned {
            let named = known.as_ref().map(|known| pending.rewritten.paths().any(|path| known.contains(path)));
            match (named, in_doubt) {
                (Ok(true), Some(snapshot)) => {
                    ledger.settled.push(committed(pending, snapshot));
                    continue;
                }
                (Ok(false), _) => self.rewriter.storage().discard(pending.rewritten.paths()),
                (Err(_), Some(_)) => reason += "; the commit may have taken effect, so its files were kept",
                (_, None) => {}
            }
            ledger.settled.push((pending.number, (outcome(&pending.task, status, reason), Vec::new())));
        }
    }

    pub(super) fn remove_litter(&self) {
        let litter = self.rewriter.storage().take_litter();
        if !litter.is_empty() {
            // What stays is an orphan, which `ducklake_delete_orphaned_files` finds.
            let _ = self.catalog.remove_through_ducklake(&litter.iter().map(String::as_str).collect::<Vec<_>>());
        }
    }
}

/// Outputs that are no fewer than the inputs still gain if they replace imported files. They also do if they have
/// outgrown the target, as under another codec: else each call would plan the same group, and try it in vain.
fn gains_nothing(task: &Task, rewritten: &Rewritten) -> bool {
    let data = |file: &StoredFile| file.size.saturating_sub(file.footer_size);
    let before: u64 = task.inputs.iter().map(|input| data(&input.stored)).sum();
    let after: u64 = rewritten.outputs.iter().map(|output| data(&output.stored)).sum();
    task.kind() == Kind::Minor
        && rewritten.outputs.len() >= task.inputs.len()
        && rewritten.rows() == task.input_rows()
        && task.inputs.iter().all(|input| input.mapping.is_none())
        && after <= task.target.max(before + before / 20)
}

fn outcome(task: &Task, status: Status, reason: impl ToString) -> Outcome {
    Outcome::new(&task.definition.table, &task.partition, status, reason)
}

fn committed(Pending { number, task, rewritten }: Pending, snapshot: SnapshotId) -> Settled {
    let outcome = Outcome {
        files_processed: task.inputs.len() as u64,
        files_created: rewritten.outputs.len() as u64,
        rows: rewritten.rows(),
        bytes_read: task.input_bytes(),
        bytes_written: rewritten.files().map(|file| file.size).sum(),
        method: Some(rewritten.method),
        snapshot: Some(snapshot),
        duration: Some(rewritten.duration),
        ..outcome(&task, if task.kind() == Kind::Minor { Status::Merged } else { Status::Rewritten }, &task.reason)
    };
    (number, (outcome, rewritten.outputs.into_iter().map(|output| output.stored.path).collect()))
}
