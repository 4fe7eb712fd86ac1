//! Executes tasks of any tables on several threads, while the calling thread commits them in batches.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::budget::Meter;
use super::commit::{Committer, remove_discarded};
use super::options::Options;
use super::pools::{self, MOST_SYNCERS, Writers};
use super::task_ending::{Ended, Executed};
use crate::host::release_free_memory;
use crate::model::size::MIB;
use crate::model::{Result, TableId, Task, is_remote, parallel};
use crate::rewrite::Rewriter;

/// Each commit aborts the DELETEs that are open on its tables, so groups wait this long for company.
const BATCH_TIME: Duration = Duration::from_secs(5);
/// A batch ends at this many inputs, to bound the time for which it holds the catalog.
const BATCH_FILES: usize = 20_000;
/// PostgreSQL locks each table of inlined rows or deletes that a commit changes, and has room for a few thousand locks.
const BATCH_FLUSHES: usize = 1000;
/// A task with more bytes than this has enough row groups to keep several threads busy.
const LARGE: u64 = 32 * MIB;
/// Fewer outputs are not worth a sync of the whole file system, which also waits for what others have written.
const MANY: usize = 256;

pub(super) struct Executor<'a> {
    pub committer: Committer<'a>,
    pub options: &'a Options,
    pub meter: &'a Meter,
}

/// What decides how many tasks run at once. All tasks of one table count as being of one sort.
#[derive(Clone, Copy, PartialEq)]
struct TaskSort {
    large: bool,
    remote: bool,
}

/// Tasks of one sort, with their numbers, which share the pools.
struct AlikeTasks {
    sort: TaskSort,
    tasks: Vec<(usize, Task)>,
}

impl Executor<'_> {
    /// Executes and commits the tasks, and gives what became of each, in their order. An interrupt is the only error.
    pub fn run(&self, tasks: Vec<Task>) -> Result<Vec<Ended>> {
        let Committer { catalog, rewriter, .. } = self.committer;
        let mut ended = Vec::new();
        if tasks.is_empty() {
            return Ok(ended);
        }
        // What is written by the deadline is still synced and committed, so only the writers may be stopped then.
        let mut stoppable = None;
        if self.meter.deadline().is_some() {
            stoppable = Some(Rewriter::new(catalog.connection(), rewriter.limits(), rewriter.cancel().child())?);
        }
        let rows = tasks.iter().map(Task::rows_to_write).sum();
        self.options.progress.begin(rows);
        for alike in by_sort(tasks) {
            ended.extend(self.run_alike(alike, stoppable.as_ref().unwrap_or(rewriter)));
        }
        self.options.progress.end(rows);
        if let Some(stoppable) = &stoppable {
            remove_discarded(catalog, stoppable);
        }
        rewriter.cancel().check()?;
        ended.sort_by_key(|ended| ended.number);
        Ok(ended)
    }

    fn run_alike(&self, alike: AlikeTasks, writing: &Rewriter) -> Vec<Ended> {
        let rewriter = self.committer.rewriter;
        let progress = &self.options.progress;
        let on_write = &|rows, bytes| {
            progress.wrote(rows, bytes);
            self.meter.wrote(bytes, writing.cancel())
        };
        let syncer_count = alike.syncer_count();
        let writers = Writers {
            count: alike.writer_count(rewriter),
            on_write,
            rewriter: writing,
            meter: self.meter,
            options: self.options,
            interrupt: rewriter.cancel(),
        };
        let tasks = alike.tasks.into_iter().take_while(|_| !rewriter.cancel().is_raised());
        let mut ended = Vec::new();
        std::thread::scope(|scope| {
            let write = |(number, task)| writers.write(number, task);
            let mut ready = parallel::map_unordered(scope, writers.count, tasks, write);
            if syncer_count > 0 {
                ready = parallel::map_unordered(scope, syncer_count, ready.into_iter(), |mut executed| {
                    pools::sync(rewriter, &mut executed);
                    executed
                });
            }
            while let Some(mut batch) = self.next_batch(&ready, writing) {
                if syncer_count == 0 {
                    pools::sync_together(rewriter, &mut batch);
                }
                ended.extend(self.commit(batch));
            }
        });
        ended
    }

    fn commit(&self, batch: Vec<Executed>) -> Vec<Ended> {
        // What DuckDB takes for the commit would otherwise come on top of the buffers that the writers have freed.
        release_free_memory();
        self.committer.commit(batch)
    }

    /// `None` once all tasks have come.
    fn next_batch(&self, ready: &Receiver<Executed>, writing: &Rewriter) -> Option<Vec<Executed>> {
        let first = self.receive(ready, Duration::MAX, writing)?;
        let start = Instant::now();
        let mut files = weight_in_batch(&first.task);
        let mut batch = vec![first];
        while files < BATCH_FILES {
            let Some(next) = self.receive(ready, BATCH_TIME.saturating_sub(start.elapsed()), writing) else { break };
            files += weight_in_batch(&next.task);
            batch.push(next);
        }
        batch.sort_by_key(|executed| executed.number);
        Some(batch)
    }

    /// Waits for a task. If the deadline comes meanwhile, it stops the writers, which may be sorting and so not ask.
    fn receive(&self, ready: &Receiver<Executed>, longest_wait: Duration, writing: &Rewriter) -> Option<Executed> {
        if let Some(deadline) = self.meter.deadline() {
            let time_left = deadline.saturating_duration_since(Instant::now());
            if time_left < longest_wait {
                match ready.recv_timeout(time_left) {
                    Err(RecvTimeoutError::Timeout) => writing.cancel().raise(),
                    received => return received.ok(),
                }
            }
        }
        ready.recv_timeout(longest_wait).ok()
    }
}

fn weight_in_batch(task: &Task) -> usize {
    let flushes = task.is_flush || task.takes_inlined_rows();
    task.inputs.len() + if flushes { BATCH_FILES / BATCH_FLUSHES } else { 0 }
}

impl AlikeTasks {
    /// A few large tasks get several threads each. Small ones get one.
    fn writer_count(&self, rewriter: &Rewriter) -> usize {
        let limits = rewriter.limits();
        let folder = self.tasks.first().map_or("", |(_, task)| &task.table().folder);
        let most = if self.sort.large { limits.threads.div_ceil(4) } else { limits.writers(folder) };
        most.min(self.tasks.len())
    }

    /// None where a batch is synced as a whole: for many small outputs, and for uploads, which need no sync.
    fn syncer_count(&self) -> usize {
        let bytes: u64 = self.tasks.iter().map(|(_, task)| task.input_bytes()).sum();
        let many_and_small = self.tasks.len() >= MANY && bytes <= self.tasks.len() as u64 * MIB;
        if self.sort.remote || many_and_small { 0 } else { self.tasks.len().min(MOST_SYNCERS) }
    }
}

/// They come in the order of their first tasks, and each keeps the order of its own.
fn by_sort(tasks: Vec<Task>) -> Vec<AlikeTasks> {
    let mut bytes_beyond_large = BTreeMap::<TableId, i128>::new();
    for task in &tasks {
        *bytes_beyond_large.entry(task.table().id).or_default() += i128::from(task.input_bytes()) - i128::from(LARGE);
    }
    let mut sorted = Vec::<AlikeTasks>::new();
    for (number, task) in tasks.into_iter().enumerate() {
        let table = task.table();
        let sort = TaskSort { large: bytes_beyond_large[&table.id] > 0, remote: is_remote(&table.folder) };
        match sorted.iter_mut().find(|alike| alike.sort == sort) {
            Some(alike) => alike.tasks.push((number, task)),
            None => sorted.push(AlikeTasks { sort, tasks: vec![(number, task)] }),
        }
    }
    sorted
}
