//! Limits on a call's bytes and time: which tasks they leave room for, and how writers are held to them.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::plan::forecast;
use crate::model::size::show;
use crate::model::{Cancel, Error, Outcome, Result, Settings, Status, Task};

/// A group counts as this many times its forecast, so that `max_bytes` holds where the forecast is low.
const MARGIN: f64 = 1.15;
/// A throttled call that has been idle may catch up by this much.
const BURST: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budget {
    pub max_bytes: Option<u64>,
    /// No group starts after it, and those that are still being written are given up.
    pub max_duration: Option<Duration>,
    pub max_bytes_per_second: Option<u64>,
}

impl Budget {
    pub fn new(settings: &Settings) -> Self {
        let Settings { max_bytes, max_duration, max_bytes_per_second, .. } = *settings;
        Self { max_bytes, max_duration, max_bytes_per_second }
    }

    /// The most that the call may write, also by its rate and its time together.
    pub(super) fn bytes(&self) -> Option<u64> {
        let (Some(rate), Some(span)) = (self.max_bytes_per_second, self.max_duration) else { return self.max_bytes };
        let paced = (rate as f64 * span.as_secs_f64()) as u64;
        Some(paced.min(self.max_bytes.unwrap_or(u64::MAX)))
    }

    /// Whether some work may have to be left, so that it matters which comes first.
    pub(super) fn is_bounded(&self) -> bool {
        self.max_bytes.is_some() || self.max_duration.is_some()
    }
}

/// Counts what one call spends of its budget. Any number of threads may use it.
pub(super) struct Meter {
    budget: Budget,
    start: Instant,
    spent: Mutex<Spent>,
}

#[derive(Default)]
struct Spent {
    bytes: u64,
    /// When the bytes so far will have been earned at `max_bytes_per_second`.
    earned_at: Option<Instant>,
}

impl Meter {
    pub fn start(budget: Budget) -> Self {
        Self { budget, start: Instant::now(), spent: Mutex::default() }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.start.checked_add(self.budget.max_duration?)
    }

    pub fn is_out_of_time(&self) -> bool {
        self.deadline().is_some_and(|deadline| Instant::now() >= deadline)
    }

    pub fn has_used_half_its_time(&self) -> bool {
        self.budget.max_duration.is_some_and(|span| self.start.elapsed() > span / 2)
    }

    /// Counts a row group that has been written. It fails if the call has passed its bytes or its time, and otherwise
    /// waits until the call is back at its rate.
    pub fn wrote(&self, bytes: u64, cancel: &Cancel) -> Result<()> {
        if self.is_out_of_time() {
            return Err(stopped_by_time());
        }
        let mut spent = self.spent.lock();
        spent.bytes += bytes;
        if let Some(most) = self.budget.bytes().filter(|&most| spent.bytes > most) {
            return Err(Error::Deferred(format!(
                "it was stopped, as the call had written its budget of {}",
                show(most)
            )));
        }
        let Some(rate) = self.budget.max_bytes_per_second else { return Ok(()) };
        let now = Instant::now();
        let earning_since = match spent.earned_at {
            Some(earned_at) => earned_at.max(now.checked_sub(BURST).unwrap_or(now)),
            None => now,
        };
        let earned_at = earning_since + Duration::from_secs_f64(bytes as f64 / rate as f64);
        spent.earned_at = Some(earned_at);
        drop(spent);
        cancel.sleep(earned_at.saturating_duration_since(now))
    }

    /// Cuts the tasks that no call could afford whole. A part is forecast less well, and so gets a second margin.
    /// A task that reorganizes has been sized by the budget already, and a part of it would gain nothing.
    pub fn cut_down(&self, tasks: &mut [Task], fewest_inputs: usize) -> Vec<Outcome> {
        let mut deferred = Vec::new();
        let Some(budget) = self.budget.bytes() else { return deferred };
        for task in tasks {
            if task.run.is_some() || cost(task) <= budget {
                continue;
            }
            let files_cut = forecast::cut(task, (budget as f64 / MARGIN / MARGIN) as u64, fewest_inputs);
            if files_cut > 0 {
                deferred.push(still_due(task, files_cut, "the group is larger than the call's budget"));
            }
        }
        deferred
    }

    /// Takes tasks in order, passing over those that no longer fit.
    pub fn keep_affordable(&self, tasks: &mut Vec<Task>) -> Vec<Outcome> {
        let mut deferred = Vec::new();
        let Some(budget) = self.budget.bytes() else { return deferred };
        let mut left = budget.saturating_sub(self.spent.lock().bytes);
        for task in std::mem::take(tasks) {
            if cost(&task) <= left {
                left -= cost(&task);
                tasks.push(task);
            } else {
                let cause =
                    format!("about {} more do not fit in this call's budget of {}", show(task.forecast), show(budget));
                deferred.push(still_due(&task, task.inputs.len(), &cause));
            }
        }
        deferred
    }
}

fn cost(task: &Task) -> u64 {
    (task.forecast as f64 * MARGIN) as u64
}

fn still_due(task: &Task, files: usize, cause: &str) -> Outcome {
    Outcome { deferred: true, ..Outcome::of_task(task, Status::Skipped, what_is_still_due(task, files, cause)) }
}

pub(super) fn what_is_still_due(task: &Task, files: usize, cause: &str) -> String {
    format!("{cause}; {files} file(s) are still due: {}", task.reason)
}

pub(super) fn stopped_by_time() -> Error {
    Error::Deferred("it was stopped, as max_duration has passed".into())
}
