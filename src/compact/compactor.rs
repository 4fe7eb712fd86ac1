//! The driver: it plans, executes and commits, round after round, for any number of tables at once.

use std::collections::BTreeMap;

use super::budget::{Budget, Meter};
use super::choose::Chooser;
use super::commit::{Committer, Provenance, remove_discarded};
use super::compaction::{Compaction, RoundPlan};
use super::execute::Executor;
use super::flush::InlinedStager;
use super::options::Options;
use super::plan::forecast;
use super::table_state::TableState;
use super::task_ending::Ended;
use crate::catalog::{Catalog, Scope};
use crate::model::{Cancel, Outcome, Result, Status, Table, TableId, Task};
use crate::rewrite::Rewriter;

/// One lake, for the length of one call.
pub struct Compactor {
    pub catalog: Catalog,
    pub rewriter: Rewriter,
    pub options: Options,
}

impl Compactor {
    pub fn new(catalog: Catalog, options: Options, cancel: Cancel) -> Result<Self> {
        let rewriter = Rewriter::new(catalog.connection(), options.limits, cancel)?;
        Ok(Self { catalog, rewriter, options })
    }

    pub fn cancel(&self) -> &Cancel {
        self.rewriter.cancel()
    }

    /// The tables in a scope. One whose `auto_compact` is off is taken only by name.
    pub fn tables(&self, scope: &Scope) -> Result<Vec<Table>> {
        let mut tables = self.all_tables(scope)?;
        if scope.table.is_none() {
            tables.retain(|table| table.flag("auto_compact") != Some(false));
        }
        Ok(tables)
    }

    pub fn all_tables(&self, scope: &Scope) -> Result<Vec<Table>> {
        let mut tables = self.catalog.tables(scope, self.cancel())?;
        for table in &mut tables {
            table.options.extend(self.options.overrides.iter().cloned());
        }
        Ok(tables)
    }

    /// Plans the first round, and does nothing. The most valuable tasks come first.
    pub fn choose_tasks(&self, compaction: &Compaction) -> Result<RoundPlan> {
        let meter = Meter::start(compaction.budget);
        let mut states = TableState::all_of(compaction);
        let mut round_plan = self.chooser(compaction, &meter)?.choose(&mut states)?;
        round_plan.put_most_valuable_first();
        Ok(round_plan)
    }

    /// It fails on an interrupt, and on a partition filter that fits no table. Any other error is an outcome.
    pub fn run(&self, compaction: &Compaction) -> Result<Vec<Outcome>> {
        let meter = Meter::start(compaction.budget);
        let chooser = self.chooser(compaction, &meter)?;
        let executor =
            Executor { committer: self.committer(Provenance::ThisCall), options: &self.options, meter: &meter };
        let mut states = TableState::all_of(compaction);
        let mut outcomes = Vec::<Outcome>::new();
        while !states.is_empty() {
            let places: BTreeMap<_, _> =
                states.iter().enumerate().map(|(place, state)| (state.subject.table.id, place)).collect();
            // The new plan says anew what is left in its tables.
            let is_left = |outcome: &Outcome| outcome.status == Status::Skipped && !outcome.is_flush;
            outcomes.retain(|outcome| !is_left(outcome) || !places.contains_key(&outcome.table_id));
            let round_plan = chooser.choose(&mut states)?;
            if compaction.dry_run {
                outcomes.extend(round_plan.tasks.iter().map(forecast::outcome));
                outcomes.extend(round_plan.left);
                break;
            }
            outcomes.extend(round_plan.left);
            for ended in executor.run(round_plan.tasks)? {
                let state = &mut states[places[&ended.task.table().id]];
                outcomes.extend(state.note_task(ended));
            }
            states.retain(|state| state.needs_another_round(compaction.settle));
        }
        if !compaction.dry_run {
            self.record_failures(&outcomes);
        }
        put_in_order(&mut outcomes, compaction);
        Ok(outcomes)
    }

    /// Executes and commits tasks that no policy has planned.
    pub(super) fn execute(&self, tasks: Vec<Task>) -> Result<Vec<Outcome>> {
        let meter = Meter::start(Budget::default());
        let committer = self.committer(Provenance::ThisCall);
        let ended = Executor { committer, options: &self.options, meter: &meter }.run(tasks)?;
        Ok(ended.iter().flat_map(Ended::outcomes).collect())
    }

    fn chooser<'a>(&'a self, compaction: &'a Compaction, meter: &'a Meter) -> Result<Chooser<'a>> {
        let mut partitions = None;
        if let Some(filter) = &compaction.selection.partition {
            let tables: Vec<_> = compaction.subjects.iter().map(|subject| subject.table.clone()).collect();
            partitions = Some(self.catalog.select_partitions(filter, &tables, self.cancel())?);
        }
        Ok(Chooser {
            catalog: &self.catalog,
            rewriter: &self.rewriter,
            compaction,
            partitions,
            stager: InlinedStager::new(&self.catalog, &self.rewriter),
            meter,
        })
    }

    pub(super) fn committer(&self, provenance: Provenance) -> Committer<'_> {
        Committer { catalog: &self.catalog, rewriter: &self.rewriter, options: &self.options, provenance }
    }

    /// Stores each table's first failure for `compaction_status`, and clears that of a table which only committed.
    pub(super) fn record_failures(&self, outcomes: &[Outcome]) {
        let mut failures = BTreeMap::<TableId, Option<String>>::new();
        for outcome in outcomes {
            // A flush has been tried again already, so its conflict does not pass by itself.
            if outcome.status == Status::Failed || (outcome.is_flush && outcome.status == Status::Conflict) {
                failures.entry(outcome.table_id).or_default().get_or_insert_with(|| outcome.reason.clone());
            } else if outcome.status.is_committed() {
                failures.entry(outcome.table_id).or_default();
            }
        }
        // The result tells the same, and must not be lost because the catalog cannot be written.
        let _ = self.catalog.record_failures(&failures, self.cancel());
        // For a lake that only DuckLake's own clean-up looks after. What is left waits for the next call.
        if !failures.is_empty() {
            let _ = self.catalog.trim_journal(self.cancel());
        }
    }
}

impl Drop for Compactor {
    fn drop(&mut self) {
        remove_discarded(&self.catalog, &self.rewriter);
    }
}

/// Table by table, with what was skipped last. Under a budget the tables stay mixed, as their groups were taken.
fn put_in_order(outcomes: &mut [Outcome], compaction: &Compaction) {
    outcomes.sort_by_key(|outcome| outcome.status == Status::Skipped);
    if !compaction.budget.is_bounded() {
        let subjects = compaction.subjects.iter().enumerate();
        let places: BTreeMap<_, _> = subjects.map(|(place, subject)| (subject.table.id, place)).collect();
        outcomes.sort_by_key(|outcome| places.get(&outcome.table_id));
    }
}
