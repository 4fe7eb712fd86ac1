//! Shares the budget of one round among the requests that are claimed in it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::compact::Budget;
use crate::model::{RequestId, Settings};

pub(super) struct Allowance {
    budget: Budget,
    workers: u64,
    start: Instant,
    /// What is neither written nor set aside for a running request.
    bytes_left: Option<u64>,
    /// Requests that went back to the queue in this round. They wait for the next.
    pub put_off: BTreeSet<RequestId>,
}

/// What one request may spend.
#[derive(Clone, Copy)]
pub(super) struct Grant {
    pub budget: Budget,
    round: Instant,
}

impl Allowance {
    pub fn new(settings: &Settings) -> Self {
        let budget = Budget::new(settings);
        let workers = settings.workers.max(1) as u64;
        Self { budget, workers, start: Instant::now(), bytes_left: budget.max_bytes, put_off: BTreeSet::new() }
    }

    pub fn is_spent(&self) -> bool {
        self.bytes_left.is_some_and(|bytes| bytes < self.workers) || self.time_left() == Some(Duration::ZERO)
    }

    fn time_left(&self) -> Option<Duration> {
        self.budget.max_duration.map(|span| span.saturating_sub(self.start.elapsed()))
    }

    /// The grant of the first of so many requests that start together.
    pub fn take_grant(&mut self, requests: usize) -> Grant {
        let max_bytes = self.bytes_left.map(|left| left / requests.max(1) as u64);
        if let (Some(left), Some(taken)) = (&mut self.bytes_left, max_bytes) {
            *left -= taken;
        }
        let max_bytes_per_second = self.budget.max_bytes_per_second.map(|rate| (rate / self.workers).max(1));
        Grant { budget: Budget { max_bytes, max_duration: self.time_left(), max_bytes_per_second }, round: self.start }
    }

    /// What a request of an earlier round has left is not carried over.
    pub fn give_back(&mut self, grant: Grant, bytes_written: u64) {
        if let (Some(left), Some(taken)) = (&mut self.bytes_left, grant.budget.max_bytes)
            && grant.round == self.start
        {
            *left += taken.saturating_sub(bytes_written);
        }
    }
}
