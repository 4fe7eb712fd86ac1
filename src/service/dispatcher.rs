//! Claims requests for this process's workers, sends their heartbeats and records their ends. One short transaction
//! does all three, and it only reads while there is nothing to record.

use std::collections::BTreeSet;
use std::thread::{Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use super::queue::{self, Claimant};
use super::{Service, events};
use crate::catalog::Catalog;
use crate::model::{Cancel, Claim, Error, Queue, Request, RequestId, Result, State, Work};

/// The longest that a new request or an abort goes unnoticed.
const LOOK: Duration = Duration::from_secs(1);
const NAP: Duration = Duration::from_millis(5);

struct Running<'scope> {
    claim: Claim,
    cancel: Cancel,
    thread: ScopedJoinHandle<'scope, Result<()>>,
}

pub(super) struct Dispatcher<'scope, 'env> {
    service: &'env Service,
    scope: &'scope Scope<'scope, 'env>,
    catalog: Catalog,
    claimant: Claimant,
    /// Stops all workers.
    cancel: Cancel,
    running: Vec<Running<'scope>>,
    /// Kept until the catalog has them.
    ended: Vec<(Claim, Result<()>)>,
    pub taken: BTreeSet<RequestId>,
}

/// What one look at the queue found.
struct Turn {
    lost: Vec<Claim>,
    claimed: Vec<(Claim, Work)>,
    changed: Vec<Request>,
}

impl<'scope, 'env> Dispatcher<'scope, 'env> {
    pub fn new(service: &'env Service, scope: &'scope Scope<'scope, 'env>, cancel: &Cancel) -> Result<Self> {
        let settings = &service.settings;
        let claimant =
            Claimant { name: service.name.clone(), pool: settings.pool.clone(), timeout: settings.worker_timeout };
        let (running, ended, taken) = Default::default();
        Ok(Self {
            service,
            scope,
            catalog: service.open(cancel)?,
            claimant,
            cancel: cancel.child(),
            running,
            ended,
            taken,
        })
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    pub fn turn(&mut self, accepting: bool) -> Result<()> {
        self.collect(|running| running.thread.is_finished());
        self.service.check_attached()?;
        let room = if accepting { self.service.settings.workers - self.running.len() } else { 0 };
        let turn = self.catalog.change_queue(&State::OPEN, &self.cancel, |queue| Ok(self.decide(queue, room)))?;
        self.ended.clear();
        events::changed(&self.catalog, &turn.changed);
        for running in self.running.iter().filter(|running| turn.lost.contains(&running.claim)) {
            running.cancel.raise();
        }
        for (claim, work) in turn.claimed {
            let (service, cancel) = (self.service, self.cancel.child());
            let (held, stop) = (claim.clone(), cancel.clone());
            let thread = self.scope.spawn(move || Error::catch(|| service.work(held, &work, stop)));
            self.taken.insert(claim.request);
            self.running.push(Running { claim, cancel, thread });
        }
        Ok(())
    }

    fn decide(&self, queue: &mut Queue, room: usize) -> Turn {
        let mut changed = self.record_ends(queue);
        let claims = self.running.iter().map(|running| &running.claim);
        let lost = claims.filter(|claim| !queue::heartbeat(queue, claim, self.claimant.timeout)).cloned().collect();
        changed.extend(queue::reclaim(queue));
        let claimed: Vec<_> = std::iter::from_fn(|| queue::claim(queue, &self.claimant)).take(room).collect();
        let started = queue.requests.iter().filter(|request| claimed.iter().any(|new| request.is_held_by(&new.0)));
        changed.extend(started.cloned());
        Turn { lost, claimed, changed }
    }

    fn record_ends(&self, queue: &mut Queue) -> Vec<Request> {
        self.ended.iter().filter_map(|(claim, result)| queue::finish(queue, claim, result)).collect()
    }

    /// Waits until a worker ends, `news` says so, or the queue is due for another look.
    pub fn wait(&self, news: impl Fn() -> bool) -> Result<()> {
        let (start, settings) = (Instant::now(), &self.service.settings);
        let pause = LOOK.min(settings.check_interval).min(settings.worker_timeout / 4);
        while start.elapsed() < pause && !news() && !self.running.iter().any(|running| running.thread.is_finished()) {
            self.cancel.sleep(if self.is_idle() { Cancel::POLL } else { NAP })?;
        }
        Ok(())
    }

    fn collect(&mut self, which: impl Fn(&Running) -> bool) {
        for Running { claim, thread, .. } in self.running.extract_if(.., |running| which(running)) {
            let result = thread.join().unwrap_or_else(|_| Err(Error::Internal("a worker panicked".into())));
            self.ended.push((claim, result));
        }
    }
}

/// Stops the workers, and puts their requests back in the queue.
impl Drop for Dispatcher<'_, '_> {
    fn drop(&mut self) {
        self.cancel.raise();
        self.collect(|_| true);
        if self.ended.is_empty() || self.service.check_attached().is_err() {
            return;
        }
        // If this fails, the leases run out.
        let changed = self.catalog.change_queue(&State::OPEN, &Cancel::default(), |queue| Ok(self.record_ends(queue)));
        events::changed(&self.catalog, &changed.unwrap_or_default());
    }
}
