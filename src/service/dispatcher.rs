//! Claims requests for this process's workers, sends their heartbeats and records their ends. One short transaction
//! does all three, and it only reads while there is nothing to record.

use std::collections::BTreeSet;
use std::thread::{Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use super::events;
use super::process::CompactorProcess;
use super::queue::{self, Claimant, Claimed};
use super::worker::{self, WorkResult};
use crate::catalog::Catalog;
use crate::compact::Budget;
use crate::model::{Cancel, Claim, Error, Queue, Request, RequestId, Result, Settings, State, parallel};

/// The longest that a new request or an abort goes unnoticed.
const LOOK: Duration = Duration::from_secs(1);
/// The longest that a worker's end goes unnoticed.
const NAP: Duration = Duration::from_millis(5);

struct RunningWorker<'scope> {
    claim: Claim,
    share: RequestBudget,
    cancel: Cancel,
    thread: ScopedJoinHandle<'scope, WorkResult>,
}

struct EndOfClaim {
    claim: Claim,
    result: Result<()>,
}

/// Runs this process's workers, and speaks to the queue for them.
pub(super) struct Dispatcher<'scope, 'env> {
    process: &'env CompactorProcess,
    scope: &'scope Scope<'scope, 'env>,
    catalog: Catalog,
    claimant: Claimant,
    budget: RoundBudget,
    /// Stops all workers.
    cancel: Cancel,
    busy: Vec<RunningWorker<'scope>>,
    /// Kept until the catalog has them.
    ended: Vec<EndOfClaim>,
}

/// What one look at the queue found.
#[derive(Default)]
struct QueueChanges {
    lost: Vec<Claim>,
    claimed: Vec<Claimed>,
    changed: Vec<Request>,
}

impl<'scope, 'env> Dispatcher<'scope, 'env> {
    pub fn new(process: &'env CompactorProcess, scope: &'scope Scope<'scope, 'env>, cancel: &Cancel) -> Result<Self> {
        let settings = &process.settings;
        Ok(Self {
            process,
            scope,
            catalog: process.open(cancel)?,
            claimant: Claimant {
                name: process.name.clone(),
                pool: settings.pool.clone(),
                timeout: settings.worker_timeout,
            },
            budget: RoundBudget::new(settings),
            cancel: cancel.child(),
            busy: Vec::new(),
            ended: Vec::new(),
        })
    }

    /// Whether no worker is running.
    pub fn is_idle(&self) -> bool {
        self.busy.is_empty()
    }

    /// Renews the budget, and takes again the requests that were put off.
    pub fn begin_round(&mut self) {
        self.budget = RoundBudget::new(&self.process.settings);
    }

    /// Gives the requests that it has started workers for.
    pub fn poll(&mut self, accepting: bool) -> Result<Vec<RequestId>> {
        self.collect(|busy| busy.thread.is_finished());
        self.process.check_attached()?;
        let accepting = accepting && !self.budget.is_spent();
        let room = if accepting { self.process.settings.workers - self.busy.len() } else { 0 };
        let changes = self.catalog.change_queue(&State::OPEN, &self.cancel, |queue| Ok(self.decide(queue, room)))?;
        self.ended.clear();
        events::changed(&self.catalog, &changes.changed);
        for busy in self.busy.iter().filter(|busy| changes.lost.contains(&busy.claim)) {
            busy.cancel.raise();
        }
        self.start_workers(changes.claimed)
    }

    fn decide(&self, queue: &mut Queue, room: usize) -> QueueChanges {
        let mut changes = QueueChanges { changed: self.record_ends(queue), ..QueueChanges::default() };
        for RunningWorker { claim, .. } in &self.busy {
            if !queue::heartbeat(queue, claim, self.claimant.timeout) {
                changes.lost.push(claim.clone());
            }
        }
        changes.changed.extend(queue::reclaim(queue));
        while changes.claimed.len() < room {
            let Some(claimed) = queue::claim(queue, &self.claimant, &self.budget.put_off) else { break };
            changes.changed.extend(queue.requests.iter().find(|request| request.is_held_by(&claimed.claim)).cloned());
            changes.claimed.push(claimed);
        }
        changes
    }

    fn record_ends(&self, queue: &mut Queue) -> Vec<Request> {
        self.ended.iter().filter_map(|ended| queue::finish(queue, &ended.claim, &ended.result)).collect()
    }

    /// A request for which no thread can be had goes back in the queue. That is an error only if none is at work.
    fn start_workers(&mut self, claimed: Vec<Claimed>) -> Result<Vec<RequestId>> {
        let mut started = Vec::new();
        let mut refusal = None;
        let count = claimed.len();
        for (number, claimed) in claimed.into_iter().enumerate() {
            let process = self.process;
            let claim = claimed.claim.clone();
            let share = self.budget.take_share(count - number);
            let cancel = self.cancel.child();
            let signal = cancel.clone();
            match parallel::spawn(self.scope, move || worker::work(process, claimed, share.budget, signal)) {
                Ok(thread) => {
                    started.push(claim.request);
                    self.busy.push(RunningWorker { claim, share, cancel, thread });
                }
                Err(error) => {
                    self.note_end(claim, share, WorkResult::failed(Error::Deferred(error.to_string())));
                    refusal = Some(error);
                }
            }
        }
        match refusal {
            Some(error) if self.is_idle() => Err(error),
            _ => Ok(started),
        }
    }

    /// Waits until a worker ends, `has_new_requests` says so, or the queue is due for another look.
    pub fn wait(&self, has_new_requests: impl Fn() -> bool) -> Result<()> {
        let start = Instant::now();
        let settings = &self.process.settings;
        let pause = LOOK.min(settings.check_interval).min(settings.worker_timeout / 4);
        while start.elapsed() < pause && !has_new_requests() && !self.busy.iter().any(|busy| busy.thread.is_finished())
        {
            self.cancel.sleep(if self.is_idle() { Cancel::POLL } else { NAP })?;
        }
        Ok(())
    }

    fn collect(&mut self, which: impl Fn(&RunningWorker) -> bool) {
        let finished: Vec<RunningWorker> = self.busy.extract_if(.., |busy| which(busy)).collect();
        for RunningWorker { claim, share, thread, .. } in finished {
            let worked =
                thread.join().unwrap_or_else(|_| WorkResult::failed(Error::Internal("a worker panicked".into())));
            self.note_end(claim, share, worked);
        }
    }

    fn note_end(&mut self, claim: Claim, share: RequestBudget, worked: WorkResult) {
        self.budget.give_back(share, worked.bytes_written);
        if matches!(worked.result, Err(Error::Deferred(_))) {
            self.budget.put_off.insert(claim.request);
        }
        self.ended.push(EndOfClaim { claim, result: worked.result });
    }
}

/// Stops the workers, and puts their requests back in the queue.
impl Drop for Dispatcher<'_, '_> {
    fn drop(&mut self) {
        self.cancel.raise();
        self.collect(|_| true);
        if self.ended.is_empty() || self.process.check_attached().is_err() {
            return;
        }
        // If this fails, the leases run out.
        let changed = self.catalog.change_queue(&State::OPEN, &Cancel::default(), |queue| Ok(self.record_ends(queue)));
        events::changed(&self.catalog, &changed.unwrap_or_default());
    }
}

/// The budget of one round, shared among the requests that are claimed in it.
struct RoundBudget {
    budget: Budget,
    workers: u64,
    start: Instant,
    /// What is neither written nor set aside for a running request.
    bytes_left: Option<u64>,
    /// Requests that went back to the queue in this round. They wait for the next.
    put_off: BTreeSet<RequestId>,
}

/// What one request may spend.
#[derive(Clone, Copy)]
struct RequestBudget {
    budget: Budget,
    round: Instant,
}

impl RoundBudget {
    fn new(settings: &Settings) -> Self {
        let budget = Budget::new(settings);
        let workers = settings.workers.max(1) as u64;
        Self { budget, workers, start: Instant::now(), bytes_left: budget.max_bytes, put_off: BTreeSet::new() }
    }

    fn is_spent(&self) -> bool {
        self.bytes_left.is_some_and(|bytes| bytes < self.workers) || self.time_left() == Some(Duration::ZERO)
    }

    fn time_left(&self) -> Option<Duration> {
        self.budget.max_duration.map(|span| span.saturating_sub(self.start.elapsed()))
    }

    /// The share of the first of so many requests that start together.
    fn take_share(&mut self, requests: usize) -> RequestBudget {
        let max_bytes = self.bytes_left.map(|left| left / requests.max(1) as u64);
        if let (Some(left), Some(taken)) = (&mut self.bytes_left, max_bytes) {
            *left -= taken;
        }
        let max_bytes_per_second = self.budget.max_bytes_per_second.map(|rate| (rate / self.workers).max(1));
        RequestBudget {
            budget: Budget { max_bytes, max_duration: self.time_left(), max_bytes_per_second },
            round: self.start,
        }
    }

    /// What a request of an earlier round has left is not carried over.
    fn give_back(&mut self, share: RequestBudget, bytes_written: u64) {
        if let (Some(left), Some(taken)) = (&mut self.bytes_left, share.budget.max_bytes)
            && share.round == self.start
        {
            *left += taken.saturating_sub(bytes_written);
        }
    }
}
