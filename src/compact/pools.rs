//! The two pools of threads that a task passes before its commit: writers, and then syncers.
//!
//! A pool does with as many threads as the process may still start, even with none.

use std::sync::mpsc::{Receiver, Sender};
use std::thread::{Builder, Scope};

use parking_lot::Mutex;

use super::bad_files;
use super::budget::{Meter, stopped_by_time, what_is_still_due};
use super::fate::{Executed, Fate};
use super::options::Options;
use crate::model::{Cancel, Result, Rewritten, Task, parallel};
use crate::rewrite::{Execution, OnWrite, Rewriter};

/// Threads that wait for the disk. It syncs many files at once about as fast as one.
pub(super) const MOST_SYNCERS: usize = 16;

/// Threads that each take the next task and write its files.
pub(super) struct Writers<'a> {
    /// With their numbers.
    pub waiting: Mutex<std::vec::IntoIter<(usize, Task)>>,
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
    /// Where no thread can be started, the calling one writes all tasks before it returns.
    pub fn start<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>, written: Sender<Executed>) {
        if start_threads(scope, self.count, &written, |written| self.work(written)) == 0 {
            self.work(&written);
        }
    }

    fn work(&self, written: &Sender<Executed>) {
        while !self.interrupt.is_raised() {
            let Some((number, task)) = self.waiting.lock().next() else { return };
            // The receiver outlives every sender.
            let _ = written.send(self.write(number, task));
        }
    }

    fn write(&self, number: usize, task: Task) -> Executed {
        if self.meter.is_out_of_time() {
            let fate = Fate::Deferred(what_is_still_due(&task, task.inputs.len(), "max_duration has passed"));
            return Executed { number, task, bad_files: Vec::new(), written: Err(fate) };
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

/// Threads that each take the next written task and sync its files, while the writers go on.
pub(super) struct Syncers<'a> {
    pub written: Mutex<Receiver<Executed>>,
    pub rewriter: &'a Rewriter,
}

impl Syncers<'_> {
    /// Says how many have started.
    pub fn start<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        count: usize,
        synced: Sender<Executed>,
    ) -> usize {
        start_threads(scope, count, &synced, |synced| self.work(synced))
    }

    fn work(&self, synced: &Sender<Executed>) {
        loop {
            let Ok(mut executed) = self.written.lock().recv() else { return };
            sync(self.rewriter, &mut executed);
            // The receiver outlives every sender.
            let _ = synced.send(executed);
        }
    }
}

/// Each thread has a sender of its own, so the channel closes when the last one ends. It says how many have started.
fn start_threads<'scope>(
    scope: &'scope Scope<'scope, '_>,
    count: usize,
    sender: &Sender<Executed>,
    work: impl Fn(&Sender<Executed>) + Send + Copy + 'scope,
) -> usize {
    for started in 0..count {
        let sender = sender.clone();
        if Builder::new().spawn_scoped(scope, move || work(&sender)).is_err() {
            return started;
        }
    }
    count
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
