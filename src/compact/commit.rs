//! Sees executed tasks into the catalog, or removes their files. A file is removed only when it is certain that no
//! catalog row names it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::journal;
use super::options::Options;
use super::pauses::WriterPauses;
use super::task_ending::{BadFile, Ended, Executed, TaskEnding};
use crate::catalog::{Batch, Catalog, Change, Commit, FileNames, Pause, Verdict};
use crate::model::{
    Cancel, Deletes, Error, Result, Rewritten, SnapshotId, StoredFile, TableId, Task, is_remote, parallel,
};
use crate::rewrite::Rewriter;

/// How often a commit is repeated, mostly to catch up with new deletes, before it gives way.
const MOST_ATTEMPTS: usize = 60;
/// For so many attempts, tasks that are ready wait for those that must first catch up with new deletes.
const ATTEMPTS_TOGETHER: usize = 30;
/// The longest that a batch waits for pauses of its tables' writers.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
/// The same in unattended compaction, where nobody waits for the call.
const LONGEST_UNATTENDED_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Provenance {
    ThisCall,
    /// The same results may have been handed to another call too.
    Elsewhere,
}

pub(super) struct Committer<'a> {
    pub catalog: &'a Catalog,
    pub rewriter: &'a Rewriter,
    pub options: &'a Options,
    pub provenance: Provenance,
}

/// A task whose files are written, and neither committed nor removed.
struct Pending {
    number: usize,
    task: Task,
    bad_files: Vec<BadFile>,
    rewritten: Rewritten,
}

impl Pending {
    fn change(&self) -> Change<'_> {
        Change { task: &self.task, rewritten: &self.rewritten }
    }

    fn committed(self, snapshot: SnapshotId) -> Ended {
        let ending = TaskEnding::Committed(Box::new(self.rewritten), snapshot);
        Ended { number: self.number, task: self.task, bad_files: self.bad_files, ending }
    }

    fn ended(self, ending: TaskEnding) -> Ended {
        Ended { number: self.number, task: self.task, bad_files: self.bad_files, ending }
    }
}

/// A task that will not be committed. Its files are still there.
struct Abandoned {
    pending: Pending,
    ending: TaskEnding,
    /// The snapshot of a COMMIT that was sent and then failed, and so may have taken effect.
    in_doubt: Option<SnapshotId>,
}

/// What has become of a batch's tasks so far.
#[derive(Default)]
struct BatchResults {
    ended: Vec<Ended>,
    abandoned: Vec<Abandoned>,
}

impl BatchResults {
    fn abandon(&mut self, pending: Pending, ending: TaskEnding) {
        self.abandoned.push(Abandoned { pending, ending, in_doubt: None });
    }
}

impl Committer<'_> {
    /// Commits tasks of any tables, in as few snapshots as it can. Their files must be synced.
    pub fn commit(&self, batch: Vec<Executed>) -> Vec<Ended> {
        let mut results = BatchResults::default();
        let mut all = Vec::new();
        for Executed { number, task, bad_files, written } in batch {
            match written {
                Err(ending) => results.ended.push(Ended { number, task, bad_files, ending }),
                Ok(rewritten) if gains_nothing(&task, &rewritten) => {
                    results.abandon(Pending { number, task, bad_files, rewritten }, TaskEnding::NoGain);
                }
                Ok(rewritten) => all.push(Pending { number, task, bad_files, rewritten }),
            }
        }
        if !all.is_empty() {
            self.commit_beside_writers(all, &mut results);
        }
        let mut ended = results.ended;
        ended.extend(self.remove_files(results.abandoned));
        remove_discarded(self.catalog, self.rewriter);
        ended.sort_by_key(|ended| ended.number);
        ended
    }

    /// The quiet tables share one snapshot. Each busy one gets its own, in a pause of its writers.
    fn commit_beside_writers(&self, all: Vec<Pending>, results: &mut BatchResults) {
        let longest_wait = if self.catalog.claim.is_some() { LONGEST_UNATTENDED_WAIT } else { LONGEST_WAIT };
        let mut pauses = match WriterPauses::watch(self.catalog, longest_wait, self.rewriter.cancel()) {
            Ok(pauses) => pauses,
            Err(error) => return self.fail(all, &error, None, results),
        };
        let mut quiet = Vec::new();
        let mut busy = BTreeMap::<TableId, Vec<Pending>>::new();
        for pending in all {
            let table = pending.task.table().id;
            if pauses.is_busy(table) {
                busy.entry(table).or_default().push(pending);
            } else {
                quiet.push(pending);
            }
        }
        self.attempt_until_done(quiet, &mut || Ok(None), results);
        for (table, all) in busy {
            self.attempt_until_done(all, &mut || pauses.next(table), results);
        }
    }

    /// `next_pause` waits for a good moment. Once it gives `None`, every moment will do.
    fn attempt_until_done(
        &self,
        mut all: Vec<Pending>,
        next_pause: &mut dyn FnMut() -> Result<Option<Pause>>,
        results: &mut BatchResults,
    ) {
        let mut pause = None;
        for attempts in 0..MOST_ATTEMPTS {
            if all.is_empty() {
                return;
            }
            let must_wait = attempts == 0 || pause.is_some_and(|pause| self.catalog.is_over(pause).unwrap_or(true));
            if must_wait {
                pause = match next_pause() {
                    Ok(next) => next,
                    Err(error) => return self.fail(all, &error, None, results),
                };
            }
            all = self.attempt(all, attempts < ATTEMPTS_TOGETHER, pause, results);
        }
        for pending in all {
            results.abandon(pending, TaskEnding::Conflict("rows were deleted from its files again and again".into()));
        }
    }

    /// Gives back those that are worth another attempt.
    fn attempt(
        &self,
        all: Vec<Pending>,
        stays_together: bool,
        pause: Option<Pause>,
        results: &mut BatchResults,
    ) -> Vec<Pending> {
        let changes: Vec<_> = all.iter().map(Pending::change).collect();
        let last_look = &|changes: &[Change]| self.look_for_outputs(changes)?.into_iter().collect();
        let keeps_imported = &|table| self.options.settings(table).keep_imported_files;
        let journal = &|changes: &[Change]| journal::rows(changes, self.rewriter.storage());
        let batch = Batch { changes: &changes, keeps_imported, stays_together, pause, last_look, journal };
        let Commit { verdicts, sent } = self.catalog.commit(&batch, self.rewriter.cancel());
        let verdicts = match verdicts {
            Ok(verdicts) => verdicts,
            Err(error @ Error::File { .. }) => return self.keep_those_with_all_outputs(all, &error, results),
            Err(error) => {
                self.fail(all, &error, sent, results);
                return Vec::new();
            }
        };
        let mut again = Vec::new();
        for (mut pending, verdict) in all.into_iter().zip(verdicts) {
            match verdict {
                Verdict::Committed(snapshot) => results.ended.push(pending.committed(snapshot)),
                Verdict::Conflict(cause) => results.abandon(pending, TaskEnding::Conflict(cause)),
                Verdict::Postponed => again.push(pending),
                Verdict::DeletesChanged(present) => match self.catch_up(&mut pending, present) {
                    Ok(()) => again.push(pending),
                    Err(error) => {
                        let cause = format!("rows were deleted from its files meanwhile: {error}");
                        results.abandon(pending, TaskEnding::Conflict(cause));
                    }
                },
            }
        }
        again
    }

    /// A catalog that stayed busy says nothing against the table, so an unattended request is only put off by it.
    fn fail(&self, all: Vec<Pending>, error: &Error, in_doubt: Option<SnapshotId>, results: &mut BatchResults) {
        for pending in all {
            let ending = match error {
                Error::Busy { .. } if self.catalog.claim.is_some() => TaskEnding::Conflict(error.to_string()),
                _ => TaskEnding::Failed(error.to_string()),
            };
            results.abandoned.push(Abandoned { pending, ending, in_doubt });
        }
    }

    /// Carries the inputs' new deletes onto the outputs.
    fn catch_up(&self, pending: &mut Pending, present: Vec<Deletes>) -> Result<()> {
        let Pending { task, rewritten, .. } = pending;
        let flattens =
            task.table().writes_deletion_vectors() && self.catalog.version().has_writers_that_flatten_deletes();
        if flattens && task.history.replaces_inputs() {
            return Err(Error::Lake("the next deletion vector would lose their history in a merged file".into()));
        }
        Error::catch(|| self.rewriter.catch_up(task, rewritten, present))?;
        // An emptied input has no delete file to carry over. A row of it that stayed live would be a lost DELETE.
        if rewritten.live_rows() > task.live_input_rows()
            && task.inputs.iter().any(|file| file.deletes.emptied.is_some())
        {
            return Err(Error::Internal("the outputs have more live rows than the inputs".into()));
        }
        Ok(())
    }

    /// For each change, whether its files are all still there. A clean-up of orphans may have taken some.
    fn look_for_outputs(&self, changes: &[Change]) -> Result<Vec<Result<()>>> {
        let rewriter = self.rewriter;
        let remote_folder = changes.iter().map(|change| &change.task.table().folder).find(|folder| is_remote(folder));
        let threads = remote_folder.map_or(1, |folder| rewriter.limits().readers(folder));
        let uncached = if remote_folder.is_some() { Some(rewriter.storage().uncached()?) } else { None };
        let storage = uncached.as_ref().unwrap_or(rewriter.storage());
        parallel::collect(threads, changes, |change| {
            rewriter.cancel().check()?;
            Ok(change.rewritten.files().try_for_each(|file| storage.expect(file)))
        })
    }

    /// After the last look has failed with `error`, abandons the tasks that have lost a file.
    fn keep_those_with_all_outputs(
        &self,
        all: Vec<Pending>,
        error: &Error,
        results: &mut BatchResults,
    ) -> Vec<Pending> {
        let changes: Vec<_> = all.iter().map(Pending::change).collect();
        let found = self.look_for_outputs(&changes).unwrap_or_else(|_| vec![Err(error.clone()); all.len()]);
        let mut whole = Vec::new();
        for (pending, found) in all.into_iter().zip(found) {
            match found {
                Ok(()) => whole.push(pending),
                Err(error) => {
                    results.abandon(pending, TaskEnding::Failed(format!("an output is gone or damaged: {error}")))
                }
            }
        }
        whole
    }

    /// Removes the files of the abandoned tasks, unless the catalog names them or may do so.
    fn remove_files(&self, abandoned: Vec<Abandoned>) -> Vec<Ended> {
        let named = self.named_in_catalog(&abandoned);
        let mut ended = Vec::new();
        for Abandoned { pending, ending, in_doubt } in abandoned {
            let is_named = match &named {
                Ok(named) => Some(pending.rewritten.paths().any(|path| named.contains(path))),
                Err(_) if in_doubt.is_none() && self.provenance == Provenance::ThisCall => Some(false),
                Err(_) => None,
            };
            if is_named == Some(false) {
                self.rewriter.storage().discard(pending.rewritten.paths());
            }
            ended.push(match (is_named, in_doubt, ending) {
                (Some(true), Some(snapshot), _) => pending.committed(snapshot),
                (None, Some(_), TaskEnding::Failed(cause)) => pending
                    .ended(TaskEnding::Failed(cause + "; the commit may have taken effect, so its files were kept")),
                (_, _, ending) => pending.ended(ending),
            });
        }
        ended
    }

    fn named_in_catalog(&self, abandoned: &[Abandoned]) -> Result<FileNames> {
        let mut in_doubt: Vec<_> = abandoned.iter().filter_map(|task| task.in_doubt).collect();
        in_doubt.dedup();
        if abandoned.is_empty() || (in_doubt.is_empty() && self.provenance == Provenance::ThisCall) {
            return Ok(FileNames::default());
        }
        // An interrupt must not stop us from finding out what to remove.
        let regardless = Cancel::default();
        for snapshot in in_doubt {
            self.catalog.await_snapshot(snapshot, &regardless)?;
        }
        self.catalog.named_among(abandoned.iter().flat_map(|task| task.pending.rewritten.paths()), &regardless)
    }
}

pub(super) fn remove_discarded(catalog: &Catalog, rewriter: &Rewriter) {
    catalog.remove_discarded(rewriter.storage());
}

/// Outputs that are no fewer than the inputs still gain if they are laid out anew, or replace imported files. They
/// also do if they have outgrown the target, as under another codec: else each call would try the same group in vain.
fn gains_nothing(task: &Task, rewritten: &Rewritten) -> bool {
    let data_bytes = |file: &StoredFile| file.size.saturating_sub(file.footer_size);
    let before: u64 = task.inputs.iter().map(|input| data_bytes(&input.stored)).sum();
    let after: u64 = rewritten.outputs.iter().map(|output| data_bytes(&output.stored)).sum();
    let is_plain_merge = task.history.replaces_inputs() && task.run.is_none() && !task.takes_inlined_rows();
    is_plain_merge
        && rewritten.outputs.len() >= task.inputs.len()
        && rewritten.rows() == task.input_rows()
        && task.inputs.iter().all(|input| input.mapping.is_none())
        && after <= task.target.max(before + before / 20)
}
