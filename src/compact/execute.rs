//! Executes a table's tasks on several threads, while the calling thread commits them in batches.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::commit::Executed;
use super::{Compactor, Finished};
use crate::model::parallel;
use crate::model::size::MIB;
use crate::model::{Error, Outcome, Result, Rewritten, Task, is_remote};
use crate::rewrite::{Execution, Rewriter};

/// Each commit aborts the DELETEs that are open on the table, so groups wait this long for company.
const BATCH_TIME: Duration = Duration::from_secs(5);
/// A batch ends at this many inputs, to bound the time for which it holds the catalog.
const BATCH_FILES: usize = 20_000;
/// A task with more bytes than this has enough row groups to keep several threads busy.
const LARGE: u64 = 32 * MIB;
/// Threads that wait for the disk. It syncs many files at once about as fast as one.
const SYNCERS: usize = 16;
/// Fewer outputs are not worth a sync of the whole file system, which also waits for what others have written.
const MANY: usize = 256;

impl Compactor {
    /// Executes one task, as one of `beside` that run at once. Its files are not yet synced.
    fn rewrite(rewriter: &Rewriter, task: Task, execution: Execution) -> Finished {
        Finished { result: Error::catch(|| rewriter.rewrite(&task, execution)), task }
    }

    /// Executes one task and syncs its files, for a commit elsewhere.
    pub fn execute(rewriter: &Rewriter, task: Task, verify: bool) -> Finished {
        Self::rewrite(rewriter, task, Execution { verify, ..Execution::default() }).secured(rewriter)
    }

    /// As `run`, but the tasks that have not started by the deadline are dropped, and have no outcome.
    pub(super) fn run_until(&self, tasks: Vec<Task>, deadline: Option<Instant>) -> Result<Vec<(Outcome, Vec<String>)>> {
        let Some(first) = tasks.first() else { return Ok(Vec::new()) };
        let (rewriter, verify, folder) = (&self.rewriter, self.options.verify, &first.definition.table.folder);
        let average = tasks.iter().map(Task::input_bytes).sum::<u64>() / tasks.len() as u64;
        let width =
            if average > LARGE { rewriter.limits().threads.div_ceil(4) } else { rewriter.limits().writers(folder) };
        let beside = tasks.len().min(width);
        let on_write = self.on_write.lock();
        let execution = Execution { beside, verify, check_pages: self.options.check_pages, on_write: &**on_write };
        // Large outputs are synced while the next are written. Many small ones are synced together.
        let sync_each = !is_remote(folder) && (tasks.len() < MANY || average > MIB);
        let syncers = if sync_each { tasks.len().min(SYNCERS) } else { 0 };
        let rows = tasks.iter().map(Task::rows_to_write).sum();
        self.options.progress.begin(&first.definition.table, rows);
        let in_time = |_: &Task| deadline.is_none_or(|deadline| Instant::now() < deadline);
        let queue = Mutex::new(tasks.into_iter().take_while(in_time).enumerate());
        let ((wrote, written), (synced, ready)) = (mpsc::channel(), mpsc::channel());
        let written = Mutex::new(written);
        let mut outcomes = std::thread::scope(|scope| {
            // The receivers outlive the senders, so no send fails.
            for wrote in std::iter::repeat_n(wrote, beside).map(|wrote| if sync_each { wrote } else { synced.clone() })
            {
                let tasks = std::iter::from_fn(|| rewriter.cancel().check().ok().and_then(|()| queue.lock().next()));
                let finished = tasks.map(move |(number, task)| (number, Self::rewrite(rewriter, task, execution)));
                scope.spawn(move || finished.for_each(|finished| _ = wrote.send(finished)));
            }
            for synced in std::iter::repeat_n(synced, syncers) {
                let written = std::iter::from_fn(|| written.lock().recv().ok());
                let secured = written.map(|(number, finished): (_, Finished)| (number, finished.secured(rewriter)));
                scope.spawn(move || secured.for_each(|finished| _ = synced.send(finished)));
            }
            let mut outcomes = Vec::new();
            while let Some(mut batch) = next_batch(&ready) {
                batch.sort_by_key(|finished| finished.0);
                let (numbers, batch): (Vec<_>, _) = batch.into_iter().unzip();
                let batch = if sync_each { batch } else { secured(rewriter, batch) };
                outcomes.extend(numbers.into_iter().zip(self.settle(batch, Executed::Here)));
            }
            outcomes
        });
        self.options.progress.end(rows);
        self.cancel().check()?;
        outcomes.sort_by_key(|outcome| outcome.0);
        Ok(outcomes.into_iter().map(|outcome| outcome.1).collect())
    }
}

fn secured(rewriter: &Rewriter, batch: Vec<Finished>) -> Vec<Finished> {
    if !rewriter.cancel().is_raised()
        && rewriter
            .storage()
            .sync_together(batch.iter().flat_map(|finished| &finished.result).flat_map(Rewritten::files))
    {
        return batch;
    }
    let each = |finished: Finished| Ok(finished.secured(rewriter));
    std::thread::scope(|scope| parallel::map(scope, SYNCERS, batch.into_iter(), each).flatten().collect())
}

fn next_batch(ready: &mpsc::Receiver<(usize, Finished)>) -> Option<Vec<(usize, Finished)>> {
    let mut batch = vec![ready.recv().ok()?];
    let (start, mut files) = (Instant::now(), batch[0].1.task.inputs.len());
    while files < BATCH_FILES {
        match ready.recv_timeout(BATCH_TIME.saturating_sub(start.elapsed())) {
            Ok(next) => {
                files += next.1.task.inputs.len();
                batch.push(next);
            }
            Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => break,
        }
    }
    Some(batch)
}
