//! Plans one round for many tables, from one listing, and keeps the tasks that the budget has room for.

use foldhash::HashSet;

use super::budget::Meter;
use super::compaction::{Compaction, Flush, RoundPlan};
use super::flush::{InlinedStager, fold_deletes};
use super::plan::{Planning, Subject, TablePlan, forecast, key_fields, plan_table};
use super::table_state::TableState;
use crate::catalog::{Catalog, FileBounds, Listing, PartitionFiles, PartitionSelection};
use crate::model::{DataFile, Error, FileId, Outcome, Partition, Result, Status, Table, Task, Timestamp};
use crate::rewrite::Rewriter;

const MISDATED: &str = "the change feed misdates the first DELETE from a merged file until its delete file is dated";

pub(super) struct Chooser<'a> {
    pub catalog: &'a Catalog,
    pub rewriter: &'a Rewriter,
    pub compaction: &'a Compaction<'a>,
    pub partitions: Option<PartitionSelection>,
    pub stager: InlinedStager<'a>,
    pub meter: &'a Meter,
}

impl Chooser<'_> {
    /// The tasks come table by table or, where the budget may leave some, the most valuable first. An interrupt is
    /// the only error.
    pub fn choose(&self, states: &mut [TableState]) -> Result<RoundPlan> {
        let mut round_plan = RoundPlan::default();
        states.iter_mut().for_each(TableState::begin_round);
        let (listings, bounds) = match self.list(states) {
            Ok(listed) => listed,
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(error) => (vec_of_errors(&error, states.len()), FileBounds::default()),
        };
        let now = Timestamp::now();
        let mut in_order: Vec<_> = states.iter_mut().zip(listings).collect();
        // Planning may take half of the time. Where that is too little for all tables, chance gives each its turn.
        let is_hurried = self.compaction.budget.max_duration.is_some() && !self.compaction.dry_run;
        if is_hurried {
            fastrand::shuffle(&mut in_order);
        }
        let mut upkeep = Vec::new();
        for (number, (state, listing)) in in_order.into_iter().enumerate() {
            self.rewriter.cancel().check()?;
            let table = &state.subject.table;
            let flush = state.begin_flush();
            if is_hurried && number > 0 && self.meter.has_used_half_its_time() {
                let skipped = unplanned(table, Status::Skipped, "max_duration left no time to plan this table");
                round_plan.left.push(Outcome { deferred: true, ..skipped });
                continue;
            }
            let planned = listing.and_then(|mut listing| {
                for listed in &mut listing.partitions {
                    listed.files.retain(|file| !self.compaction.ended.contains(&file.id));
                }
                upkeep.extend(self.plan_upkeep(state, &mut listing, flush, &mut round_plan)?);
                self.plan(state, listing, &bounds, now, &mut round_plan)
            });
            match planned {
                Ok(()) => {}
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                Err(error) => round_plan.left.push(unplanned(table, Status::Failed, error)),
            }
        }
        if self.compaction.budget.is_bounded() {
            round_plan.put_most_valuable_first();
        }
        round_plan.left.extend(self.meter.keep_affordable(&mut round_plan.tasks));
        round_plan.add_for_remaining_inputs(upkeep);
        Ok(round_plan)
    }

    /// The tasks that flush inlined rows and fold deletes. They are needed only for inputs that no compaction takes.
    fn plan_upkeep(
        &self,
        state: &TableState,
        listing: &mut Listing,
        flush: Option<&Flush>,
        round_plan: &mut RoundPlan,
    ) -> Result<Vec<Task>> {
        let folds_inlined = flush.is_some() && !listing.next_delete_loses_history();
        let is_flushed = |file: &DataFile| folds_inlined && !file.deletes.inlined.is_empty();
        let mut tasks = fold_deletes(listing, MISDATED, |partition, file| {
            let is_misdated = file.has_misdated_deletes(listing.oldest()) && !is_flushed(file);
            is_misdated && self.is_selected(partition) && state.admits(file)
        });
        let Some(flush) = flush else { return Ok(tasks) };
        let of_deletes = fold_deletes(listing, &flush.reason, |_, file| is_flushed(file) && state.admits(file));
        tasks.extend(of_deletes.into_iter().map(|task| Task { is_flush: true, ..task }));
        let mut staged = self.stager.stage(listing, flush)?;
        if state.may_flush_by_merging() {
            staged.offer_to(listing);
        }
        round_plan.left.append(&mut staged.left);
        tasks.append(&mut staged.tasks);
        Ok(tasks)
    }

    /// Each table's listing, and the bounds of the keys that tables are reorganized by.
    fn list(&self, states: &[TableState]) -> Result<(Vec<Result<Listing>>, FileBounds)> {
        let cancel = self.rewriter.cancel();
        let tables: Vec<_> = states.iter().map(|state| state.subject.table.clone()).collect();
        let listings = self.catalog.list_tables(&tables, cancel)?;
        let mut fields = Vec::new();
        for (state, listing) in states.iter().zip(&listings) {
            if let Ok(listing) = listing {
                fields.extend(key_fields(listing, state.subject));
            }
        }
        let bounds =
            if fields.is_empty() { FileBounds::default() } else { self.catalog.file_bounds(&fields, cancel)? };
        Ok((listings, bounds))
    }

    fn plan(
        &self,
        state: &mut TableState,
        listing: Listing,
        bounds: &FileBounds,
        now: Timestamp,
        round_plan: &mut RoundPlan,
    ) -> Result<()> {
        let Compaction { budget, dry_run, most_files, .. } = *self.compaction;
        let subject = state.subject;
        let is_flushing = listing.partitions.iter().flat_map(|listed| &listed.files).any(|file| file.inlined.is_some());
        let outside_window = self.files_outside_window(&listing, &mut round_plan.left);
        let admit = |partition: &Partition, file: &DataFile| {
            self.is_selected(partition) && !outside_window.contains(&file.id) && state.admits(file)
        };
        let planning = Planning {
            now,
            admit: &admit,
            most_files: most_files.map(|most| most.saturating_sub(state.files_created)),
            explain: dry_run,
            minor_only: state.minor_only,
            later_schemas: &state.later_schemas,
            bounds,
            budget_bytes: budget.bytes(),
            budget_time: budget.max_duration,
        };
        let mut plan = plan_table(self.rewriter, listing, subject, &planning)?;
        // A dry run has checked its forecasts already, and the real call must choose the same groups.
        if budget.bytes().is_some() && !dry_run {
            forecast::check(self.rewriter, &mut plan.tasks)?;
        }
        if is_flushing {
            put_off_until_flushed(&mut plan, subject, dry_run);
        }
        state.note_plan(&plan);
        round_plan.left.append(&mut plan.left);
        round_plan.left.extend(self.meter.cut_down(&mut plan.tasks, subject.fewest_inputs));
        round_plan.tasks.append(&mut plan.tasks);
        if let Some(time) = plan.look_again {
            round_plan.look_again.insert(subject.table.id, time);
        }
        Ok(())
    }

    fn is_selected(&self, partition: &Partition) -> bool {
        self.partitions.as_ref().is_none_or(|partitions| partitions.matches(partition))
    }

    /// The files that `newer_than` and `older_than` leave out. A dry run gets a row for each.
    fn files_outside_window(&self, listing: &Listing, left: &mut Vec<Outcome>) -> HashSet<FileId> {
        let selection = &self.compaction.selection;
        let mut outside = HashSet::default();
        if selection.newer_than.is_none() && selection.older_than.is_none() {
            return outside;
        }
        let table = &listing.definition.table;
        for PartitionFiles { partition, files } in &listing.partitions {
            for file in files {
                let Some(reason) = selection.excludes(listing.time_of(file.begin, &file.stored)) else { continue };
                outside.insert(file.id);
                if self.compaction.dry_run && self.is_selected(partition) {
                    left.push(Outcome::of_file_left_alone(table, partition, file, reason));
                }
            }
        }
        outside
    }
}

/// Only a plain merge takes inlined rows along. A major compaction keeps its inputs for older snapshots, and
/// reorganizing goes by the bounds that the catalog has on files. Those follow in the next round.
fn put_off_until_flushed(plan: &mut TablePlan, subject: &Subject, dry_run: bool) {
    let must_wait = |task: &mut Task| task.takes_inlined_rows() && (task.history.ends_inputs() || task.run.is_some());
    let waiting: Vec<Task> = plan.tasks.extract_if(.., must_wait).collect();
    plan.put_off |= !waiting.is_empty() || subject.policy.layout().is_some();
    if dry_run {
        for mut task in waiting {
            task.inputs.retain(|input| input.inlined.is_none());
            plan.tasks.extend(Some(task).filter(|task| !task.inputs.is_empty()));
        }
    }
    for task in &mut plan.tasks {
        task.is_flush = task.inputs.iter().all(|input| input.inlined.is_some());
    }
}

fn vec_of_errors(error: &Error, count: usize) -> Vec<Result<Listing>> {
    (0..count).map(|_| Err(error.clone())).collect()
}

fn unplanned(table: &Table, status: Status, reason: impl ToString) -> Outcome {
    Outcome::new(table, &Partition::default(), status, reason)
}
