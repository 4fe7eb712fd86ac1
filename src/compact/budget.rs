//! Compacts several tables within limits on bytes and time, the most valuable groups first.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Compactor, Planning, forecast};
use crate::model::size::show;
use crate::model::{DataFile, Error, Outcome, Partition, Result, Status, Table, Task};
use crate::policy::Policy;

/// A group counts as this many times its forecast, so that `max_bytes` holds where the forecast is low.
const MARGIN: f64 = 1.15;
/// A throttled call that has been idle may catch up by this much.
const BURST: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budget {
    pub max_bytes: Option<u64>,
    /// No group starts after it. Those under way finish.
    pub max_duration: Option<Duration>,
    pub max_bytes_per_second: Option<u64>,
}

impl Budget {
    /// The most that the call may write, also by its rate and its time together.
    fn bytes(&self) -> Option<u64> {
        let paced = self.max_bytes_per_second.zip(self.max_duration);
        paced.map(|(rate, span)| (rate as f64 * span.as_secs_f64()) as u64).into_iter().chain(self.max_bytes).min()
    }

    /// The largest group that is sure of a place in some call, as a policy reckons it: without a trial.
    pub fn largest_group(&self) -> Option<u64> {
        self.bytes().map(|bytes| (bytes as f64 / MARGIN / MARGIN) as u64)
    }
}

/// One call on some tables.
pub struct Sweep<'a> {
    pub tables: &'a [(Table, Box<dyn Policy>)],
    pub admit: &'a dyn Fn(&Partition, &DataFile) -> bool,
    pub budget: Budget,
    pub dry_run: bool,
    /// The most outputs for each table.
    pub most_files: Option<u64>,
}

impl Compactor {
    /// An interrupt is the only error. A group that the budget has no room for is a skipped outcome.
    pub fn sweep(mut self, sweep: &Sweep) -> Result<Vec<Outcome>> {
        let deadline = sweep.budget.max_duration.and_then(|span| Instant::now().checked_add(span));
        let mut rate = sweep.budget.max_bytes_per_second;
        // Tables that need not compete are planned only when their turn comes, so that no plan goes stale.
        let together = if sweep.budget.bytes().is_some() || deadline.is_some() { usize::MAX } else { 1 };
        let mut outcomes = Vec::new();
        for tables in sweep.tables.chunks(together) {
            let tasks = self.choose(sweep, tables, &mut outcomes)?;
            if sweep.dry_run {
                outcomes.extend(tasks.iter().map(forecast::outcome));
            } else {
                // Only now, so that the trials of planning are not slowed.
                if let Some(rate) = rate.take() {
                    self.throttle(rate);
                }
                self.run_in_waves(tasks, deadline, &mut outcomes)?;
            }
        }
        outcomes.sort_by_key(|outcome| outcome.status == Status::Skipped);
        Ok(outcomes)
    }

    /// The tasks of these tables that the budget has room for, the most valuable first.
    pub fn choose(
        &self,
        sweep: &Sweep,
        tables: &[(Table, Box<dyn Policy>)],
        outcomes: &mut Vec<Outcome>,
    ) -> Result<Vec<Task>> {
        let mut tasks = Vec::new();
        for (table, policy) in tables {
            match self.plan_for(sweep, table, policy.as_ref(), outcomes) {
                Ok(planned) => tasks.extend(planned),
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                Err(error) => outcomes.push(Outcome::new(table, &Partition::default(), Status::Failed, error)),
            }
        }
        tasks.sort_by(|a, b| b.value.total_cmp(&a.value));
        if let Some(bytes) = sweep.budget.bytes() {
            keep_affordable(&mut tasks, bytes, outcomes);
        }
        Ok(tasks)
    }

    fn plan_for(
        &self,
        sweep: &Sweep,
        table: &Table,
        policy: &dyn Policy,
        outcomes: &mut Vec<Outcome>,
    ) -> Result<Vec<Task>> {
        let most_groups = sweep.most_files.map(|most| most as usize);
        let mut plan =
            self.plan(table, &Planning { policy, admit: sweep.admit, most_groups, explain: sweep.dry_run })?;
        // A dry run has checked its forecasts already, and the real call must choose the same groups.
        if sweep.budget.bytes().is_some() && !sweep.dry_run {
            forecast::check(&self.context, &mut plan.tasks)?;
        }
        outcomes.extend(plan.left);
        Ok(plan.tasks)
    }

    /// A commit covers one table, so groups of about the same value run table by table. Without a deadline all will
    /// run anyway, and each table takes one turn.
    fn run_in_waves(&self, mut tasks: Vec<Task>, deadline: Option<Instant>, outcomes: &mut Vec<Outcome>) -> Result<()> {
        let wave =
            |task: &Task| (Reverse(deadline.map(|_| task.value.log2().floor() as i64)), task.definition.table.id);
        tasks.sort_by_key(wave);
        let lengths: Vec<_> = tasks.chunk_by(|a, b| wave(a) == wave(b)).map(<[_]>::len).collect();
        let late: Vec<_> = tasks.iter().map(|task| deferred(task, "max_duration has passed")).collect();
        let (mut tasks, mut late) = (tasks.into_iter(), late.into_iter());
        for length in lengths {
            let mut done = self.run_until(tasks.by_ref().take(length).collect(), deadline)?.into_iter();
            outcomes.extend(late.by_ref().take(length).map(|late| done.next().map_or(late, |(outcome, _)| outcome)));
        }
        Ok(())
    }

    /// Makes every writer of the call wait, after each row group, until the call is back at its rate.
    fn throttle(&mut self, bytes_per_second: u64) {
        let (start, paid_until, cancel) = (Instant::now(), Mutex::new(Duration::ZERO), self.cancel().clone());
        let before = std::mem::replace(&mut self.context.on_write, Box::new(|_, _| Ok(())));
        self.context.on_write = Box::new(move |rows, bytes| {
            before(rows, bytes)?;
            let until = {
                let mut paid_until = paid_until.lock();
                let cost = Duration::from_secs_f64(bytes as f64 / bytes_per_second as f64);
                *paid_until = start.elapsed().saturating_sub(BURST).max(*paid_until) + cost;
                *paid_until
            };
            cancel.sleep(until.saturating_sub(start.elapsed()))
        });
    }
}

/// Takes tasks in order, passing over those that no longer fit.
fn keep_affordable(tasks: &mut Vec<Task>, budget: u64, outcomes: &mut Vec<Outcome>) {
    let mut left = budget;
    tasks.retain(|task| {
        let rest = left.checked_sub((task.forecast as f64 * MARGIN) as u64);
        left = rest.unwrap_or(left);
        if rest.is_none() {
            let (needed, budget) = (show(task.forecast), show(budget));
            outcomes.push(deferred(task, &format!("about {needed} more do not fit in this call's budget of {budget}")));
        }
        rest.is_some()
    });
}

fn deferred(task: &Task, cause: &str) -> Outcome {
    let reason = format!("{cause}; {} file(s) are still due: {}", task.inputs.len(), task.reason);
    Outcome::new(&task.definition.table, &task.partition, Status::Skipped, reason)
}
