//! The two steps that a task takes before its commit: its files are written, and then synced.

use super::bad_files;
use super::budget::{Meter, stopped_by_time, what_is_still_due};
use super::options::Options;
use super::task_ending::{Executed, TaskEnding};
use crate::model::{Cancel, Result, Rewritten, Task, parallel};
use crate::rewrite::{Execution, OnWrite, Rewriter};

/// Threads that wait for the disk. It syncs many files at once about as fast as one.
pub(super) const MOST_SYNCERS: usize = 16;

/// What the threads share that write tasks' files.
pub(super) struct Writers<'a> {
    /// Its signal is also raised when `max_duration` has passed.
    pub rewriter: &'a Rewriter,
    pub count: usize,
    pub on_write: &'a OnWrite<'a>,
    pub meter: &'a Meter,
    pub options: &'a Options,
    /// The caller's signal.
    pub interrupt: &'a Cancel,
}

impl Writers<'_> {
    pub fn write(&self, number: usize, task: Task) -> Executed {
        if self.meter.is_out_of_time() {
            let ending = TaskEnding::Deferred(what_is_still_due(&task, task.inputs.len(), "max_duration has passed"));
            return Executed { number, task, bad_files: Vec::new(), written: Err(ending) };
        }
        self.options.progress.enter(task.table());
        let mut execution = Execution { beside: self.count, ..self.options.execution(task.table().id) };
        // The budget is for compactions. A flush that it stopped would be stopped in every call.
        if !task.is_flush {
            execution.on_write = self.on_write;
        }
        let mut executed = bad_files::execute(self.rewriter, number, task, execution);
        if executed.written.is_err() && self.rewriter.cancel().is_raised() && !self.interrupt.is_raised() {
            executed.written = Err(stopped_by_time().into());
        }
        executed
    }
}

/// Makes a task's files outlast a crash. If that fails, they are removed.
pub(super) fn sync(rewriter: &Rewriter, executed: &mut Executed) {
    let synced = sync_files(rewriter, executed);
    remove_unless_synced(rewriter, executed, synced);
}

/// As `sync` for each task, but with one sync of the file system where that is possible.
pub(super) fn sync_together(rewriter: &Rewriter, batch: &mut [Executed]) {
    let files = batch.iter().flat_map(|executed| &executed.written).flat_map(Rewritten::files);
    if rewriter.storage().sync_together(files) && !rewriter.cancel().is_raised() {
        return;
    }
    let results = parallel::collect(MOST_SYNCERS, batch, |executed| Ok(sync_files(rewriter, executed)));
    let results = results.unwrap_or_else(|error| vec![Err(error); batch.len()]);
    for (executed, synced) in batch.iter_mut().zip(results) {
        remove_unless_synced(rewriter, executed, synced);
    }
}

fn sync_files(rewriter: &Rewriter, executed: &Executed) -> Result<()> {
    let Ok(rewritten) = &executed.written else { return Ok(()) };
    rewriter.cancel().check()?;
    rewritten.files().try_for_each(|file| rewriter.storage().sync(file))
}

fn remove_unless_synced(rewriter: &Rewriter, executed: &mut Executed, synced: Result<()>) {
    if let (Ok(rewritten), Err(error)) = (&executed.written, synced) {
        rewriter.storage().discard(rewritten.paths());
        executed.written = Err(error.into());
    }
}
