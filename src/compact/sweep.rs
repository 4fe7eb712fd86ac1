//! Compacts several tables within a budget, the most valuable groups first.

use std::cmp::Reverse;
use std::time::Instant;

use super::budget::{self, Budget, deferred};
use super::{Compactor, Planning, forecast};
use crate::model::{DataFile, Error, Outcome, Partition, Result, Status, Table, Task};
use crate::policy::Policy;

/// A table with its policy.
pub struct Subject {
    pub table: Table,
    pub policy: Box<dyn Policy>,
    /// No group is cut down to fewer files.
    pub fewest_inputs: usize,
}

/// One call on some tables.
pub struct Sweep<'a> {
    pub tables: &'a [Subject],
    pub admit: &'a dyn Fn(&Partition, &DataFile) -> bool,
    pub budget: Budget,
    pub dry_run: bool,
    /// The most outputs for each table.
    pub most_files: Option<u64>,
}

impl Compactor {
    /// An interrupt is the only error. A group that the budget has no room for is a skipped outcome.
    pub fn sweep(&self, sweep: &Sweep) -> Result<Vec<Outcome>> {
        let (start, span) = (Instant::now(), sweep.budget.max_duration);
        let deadline = span.and_then(|span| start.checked_add(span));
        let mut tables: Vec<_> = sweep.tables.iter().collect();
        // Planning may take half of the time. Where that is too little for all tables, chance gives each its turn.
        let plan_until = span.filter(|_| !sweep.dry_run).and_then(|span| start.checked_add(span / 2));
        if plan_until.is_some() {
            fastrand::shuffle(&mut tables);
        }
        sweep.budget.enforce(&mut self.on_write.lock(), self.rewriter.cancel().clone());
        // Tables that need not compete are planned only when their turn comes, so that no plan goes stale.
        let together = if sweep.budget.bytes().is_some() || deadline.is_some() { usize::MAX } else { 1 };
        let mut outcomes = Vec::new();
        for tables in tables.chunks(together) {
            let tasks = self.choose(sweep, tables.iter().copied(), plan_until, &mut outcomes)?;
            if sweep.dry_run {
                outcomes.extend(tasks.iter().map(forecast::outcome));
            } else {
                self.run_in_waves(tasks, deadline, &mut outcomes)?;
            }
        }
        outcomes.sort_by_key(|outcome| outcome.status == Status::Skipped);
        Ok(outcomes)
    }

    /// The tasks of these tables that the budget has room for, the most valuable first.
    pub fn choose<'a>(
        &self,
        sweep: &Sweep,
        tables: impl Iterator<Item = &'a Subject>,
        until: Option<Instant>,
        outcomes: &mut Vec<Outcome>,
    ) -> Result<Vec<Task>> {
        let mut tasks = Vec::new();
        for (number, subject) in tables.enumerate() {
            let unplanned =
                |status, reason: String| Outcome::new(&subject.table, &Partition::default(), status, reason);
            if number > 0 && until.is_some_and(|until| Instant::now() > until) {
                outcomes.push(unplanned(Status::Skipped, "max_duration left no time to plan this table".into()));
                continue;
            }
            match self.plan_for(sweep, subject, outcomes) {
                Ok(planned) => tasks.extend(planned),
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                Err(error) => outcomes.push(unplanned(Status::Failed, error.to_string())),
            }
        }
        tasks.sort_by(|a, b| b.value.total_cmp(&a.value));
        if let Some(bytes) = sweep.budget.bytes() {
            budget::keep_affordable(&mut tasks, bytes, outcomes);
        }
        Ok(tasks)
    }

    fn plan_for(&self, sweep: &Sweep, subject: &Subject, outcomes: &mut Vec<Outcome>) -> Result<Vec<Task>> {
        let Sweep { admit, most_files, dry_run, .. } = *sweep;
        let planning = Planning { policy: subject.policy.as_ref(), admit, most_files, explain: dry_run };
        let mut plan = self.plan(&subject.table, &planning)?;
        outcomes.extend(plan.left);
        let Some(budget) = sweep.budget.bytes() else { return Ok(plan.tasks) };
        // A dry run has checked its forecasts already, and the real call must choose the same groups.
        if !dry_run {
            forecast::check(&self.rewriter, &mut plan.tasks)?;
        }
        budget::cut_down(&mut plan.tasks, budget, subject.fewest_inputs, outcomes);
        Ok(plan.tasks)
    }

    /// A commit covers one table, so groups of about the same value run table by table. Without a deadline all will
    /// run anyway, and each table takes one turn.
    fn run_in_waves(&self, mut tasks: Vec<Task>, deadline: Option<Instant>, outcomes: &mut Vec<Outcome>) -> Result<()> {
        let wave =
            |task: &Task| (Reverse(deadline.map(|_| task.value.log2().floor() as i64)), task.definition.table.id);
        tasks.sort_by_key(wave);
        let lengths: Vec<_> = tasks.chunk_by(|a, b| wave(a) == wave(b)).map(<[_]>::len).collect();
        let late: Vec<_> =
            tasks.iter().map(|task| deferred(task, task.inputs.len(), "max_duration has passed")).collect();
        let (mut tasks, mut late) = (tasks.into_iter(), late.into_iter());
        for length in lengths {
            let mut done = self.run_until(tasks.by_ref().take(length).collect(), deadline)?.into_iter();
            outcomes.extend(late.by_ref().take(length).map(|late| done.next().map_or(late, |(outcome, _)| outcome)));
        }
        Ok(())
    }
}
