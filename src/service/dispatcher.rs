//! Claims requests for this process's workers, sends their heartbeats and records their ends. One short transaction
//! does all three, and it only reads while there is nothing to record.

use std::thread::{Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use super::allowance::{Allowance, Grant};
use super::events;
use super::member::Member;
use super::queue::{self, Claimant, Claimed};
use super::worker::{self, Worked};
use crate::catalog::Catalog;
use crate::model::{Cancel, Claim, Error, Queue, Request, RequestId, Result, State, parallel};

/// The longest that a new request or an abort goes unnoticed.
const LOOK: Duration = Duration::from_secs(1);
/// The longest that a worker's end goes unnoticed.
const NAP: Duration = Duration::from_millis(5);

struct Assignment<'scope> {
    claim: Claim,
    grant: Grant,
    cancel: Cancel,
    thread: ScopedJoinHandle<'scope, Worked>,
}

struct EndOfClaim {
    claim: Claim,
    result: Result<()>,
}

pub(super) struct Dispatcher<'scope, 'env> {
    member: &'env Member,
    scope: &'scope Scope<'scope, 'env>,
    catalog: Catalog,
    claimant: Claimant,
    allowance: Allowance,
    /// Stops all workers.
    cancel: Cancel,
    busy: Vec<Assignment<'scope>>,
    /// Kept until the catalog has them.
    ended: Vec<EndOfClaim>,
}

/// What one look at the queue found.
#[derive(Default)]
struct QueueNews {
    lost: Vec<Claim>,
    claimed: Vec<Claimed>,
    changed: Vec<Request>,
}

impl<'scope, 'env> Dispatcher<'scope, 'env> {
    pub fn new(member: &'env Member, scope: &'scope Scope<'scope, 'env>, cancel: &Cancel) -> Result<Self> {
        let settings = &member.settings;
        Ok(Self {
            member,
            scope,
            catalog: member.open(cancel)?,
            claimant: Claimant {
                name: member.name.clone(),
                pool: settings.pool.clone(),
                timeout: settings.worker_timeout,
            },
            allowance: Allowance::new(settings),
            cancel: cancel.child(),
            busy: Vec::new(),
            ended: Vec::new(),
        })
    }

    pub fn is_idle(&self) -> bool {
        self.busy.is_empty()
    }

    /// Renews the budget, and takes again the requests that were put off.
    pub fn begin_round(&mut self) {
        self.allowance = Allowance::new(&self.member.settings);
    }

    /// Gives the requests that it has started workers for.
    pub fn poll(&mut self, accepting: bool) -> Result<Vec<RequestId>> {
        self.collect(|busy| busy.thread.is_finished());
        self.member.check_attached()?;
        let accepting = accepting && !self.allowance.is_spent();
        let room = if accepting { self.member.settings.workers - self.busy.len() } else { 0 };
        let news = self.catalog.change_queue(&State::OPEN, &self.cancel, |queue| Ok(self.decide(queue, room)))?;
        self.ended.clear();
        events::changed(&self.catalog, &news.changed);
        for busy in self.busy.iter().filter(|busy| news.lost.contains(&busy.claim)) {
            busy.cancel.raise();
        }
        self.start_workers(news.claimed)
    }

    fn decide(&self, queue: &mut Queue, room: usize) -> QueueNews {
        let mut news = QueueNews { changed: self.record_ends(queue), ..QueueNews::default() };
        for Assignment { claim, .. } in &self.busy {
            if !queue::heartbeat(queue, claim, self.claimant.timeout) {
                news.lost.push(claim.clone());
            }
        }
        news.changed.extend(queue::reclaim(queue));
        while news.claimed.len() < room {
            let Some(claimed) = queue::claim(queue, &self.claimant, &self.allowance.put_off) else { break };
            news.changed.extend(queue.requests.iter().find(|request| request.is_held_by(&claimed.claim)).cloned());
            news.claimed.push(claimed);
        }
        news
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
            let member = self.member;
            let claim = claimed.claim.clone();
            let grant = self.allowance.take_grant(count - number);
            let cancel = self.cancel.child();
            let signal = cancel.clone();
            match parallel::spawn(self.scope, move || worker::work(member, claimed, grant.budget, signal)) {
                Ok(thread) => {
                    started.push(claim.request);
                    self.busy.push(Assignment { claim, grant, cancel, thread });
                }
                Err(error) => {
                    self.note_end(claim, grant, Worked::failed(Error::Deferred(error.to_string())));
                    refusal = Some(error);
                }
            }
        }
        match refusal {
            Some(error) if self.is_idle() => Err(error),
            _ => Ok(started),
        }
    }

    /// Waits until a worker ends, `has_news` says so, or the queue is due for another look.
    pub fn wait(&self, has_news: impl Fn() -> bool) -> Result<()> {
        let start = Instant::now();
        let settings = &self.member.settings;
        let pause = LOOK.min(settings.check_interval).min(settings.worker_timeout / 4);
        while start.elapsed() < pause && !has_news() && !self.busy.iter().any(|busy| busy.thread.is_finished()) {
            self.cancel.sleep(if self.is_idle() { Cancel::POLL } else { NAP })?;
        }
        Ok(())
    }

    fn collect(&mut self, which: impl Fn(&Assignment) -> bool) {
        let finished: Vec<Assignment> = self.busy.extract_if(.., |busy| which(busy)).collect();
        for Assignment { claim, grant, thread, .. } in finished {
            let worked = thread.join().unwrap_or_else(|_| Worked::failed(Error::Internal("a worker panicked".into())));
            self.note_end(claim, grant, worked);
        }
    }

    fn note_end(&mut self, claim: Claim, grant: Grant, worked: Worked) {
        self.allowance.give_back(grant, worked.bytes_written);
        if matches!(worked.result, Err(Error::Deferred(_))) {
            self.allowance.put_off.insert(claim.request);
        }
        self.ended.push(EndOfClaim { claim, result: worked.result });
    }
}

/// Stops the workers, and puts their requests back in the queue.
impl Drop for Dispatcher<'_, '_> {
    fn drop(&mut self) {
        self.cancel.raise();
        self.collect(|_| true);
        if self.ended.is_empty() || self.member.check_attached().is_err() {
            return;
        }
        // If this fails, the leases run out.
        let changed = self.catalog.change_queue(&State::OPEN, &Cancel::default(), |queue| Ok(self.record_ends(queue)));
        events::changed(&self.catalog, &changed.unwrap_or_default());
    }
}
