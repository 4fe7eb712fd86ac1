//! Plans one round for many tables, from one listing, and keeps the tasks that the budget has room for.

use foldhash::HashSet;

use super::budget::Meter;
use super::compaction::{Agenda, Compaction, Flush};
use super::flush::{InlinedStager, fold_deletes};
use super::plan::{Planning, Subject, TablePlan, forecast, key_fields, plan_table};
use super::turn::Turn;
use crate::catalog::{Catalog, FileBounds, Listing, PartitionFiles, PartitionSelection};
use crate::model::{DataFile, Error, FileId, Outcome, Partition, Result, Status, Table, Task};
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
    pub fn choose(&self, turns: &mut [Turn]) -> Result<Agenda> {
        let mut agenda = Agenda::default();
        turns.iter_mut().for_each(Turn::begin_round);
        let (listings, bounds) = match self.list(turns) {
            Ok(listed) => listed,
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(error) => (vec_of_errors(&error, turns.len()), FileBounds::default()),
        };
        let mut in_order: Vec<_> = turns.iter_mut().zip(listings).collect();
        // Planning may take half of the time. Where that is too little for all tables, chance gives each its turn.
        let is_hurried = self.compaction.budget.max_duration.is_some() && !self.compaction.dry_run;
        if is_hurried {
            fastrand::shuffle(&mut in_order);
        }
        let mut upkeep = Vec::new();
        for (number, (turn, listing)) in in_order.into_iter().enumerate() {
            self.rewriter.cancel().check()?;
            let table = &turn.subject.table;
            let flush = turn.begin_flush();
            if is_hurried && number > 0 && self.meter.has_used_half_its_time() {
                let skipped = unplanned(table, Status::Skipped, "max_duration left no time to plan this table");
                agenda.left.push(Outcome { deferred: true, ..skipped });
                continue;
            }
            let planned = listing.and_then(|mut listing| {
                upkeep.extend(self.plan_upkeep(turn, &mut listing, flush, &mut agenda)?);
                self.plan(turn, listing, &bounds, &mut agenda)
            });
            match planned {
                Ok(()) => {}
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                Err(error) => agenda.left.push(unplanned(table, Status::Failed, error)),
            }
        }
        if self.compaction.budget.is_bounded() {
            agenda.put_most_valuable_first();
        }
        agenda.left.extend(self.meter.keep_affordable(&mut agenda.tasks));
        agenda.add_for_remaining_inputs(upkeep);
        Ok(agenda)
    }

    /// The tasks that flush inlined rows and fold deletes. They are needed only for inputs that no compaction takes.
    fn plan_upkeep(
        &self,
        turn: &Turn,
        listing: &mut Listing,
        flush: Option<&Flush>,
        agenda: &mut Agenda,
    ) -> Result<Vec<Task>> {
        let folds_inlined = flush.is_some() && !listing.next_delete_loses_history();
        let is_flushed = |file: &DataFile| folds_inlined && !file.deletes.inlined.is_empty();
        let mut tasks = fold_deletes(listing, MISDATED, |partition, file| {
            let is_misdated = file.has_misdated_deletes(listing.oldest()) && !is_flushed(file);
            is_misdated && self.is_selected(partition) && turn.admits(file)
        });
        let Some(flush) = flush else { return Ok(tasks) };
        let of_deletes = fold_deletes(listing, &flush.reason, |_, file| is_flushed(file) && turn.admits(file));
        tasks.extend(of_deletes.into_iter().map(|task| Task { is_flush: true, ..task }));
        let mut staged = self.stager.stage(listing, flush)?;
        if turn.may_flush_by_merging() {
            staged.offer_to(listing);
        }
        agenda.left.append(&mut staged.left);
        tasks.append(&mut staged.tasks);
        Ok(tasks)
    }

    /// Each table's listing, and the bounds of the keys that tables are reorganized by.
    fn list(&self, turns: &[Turn]) -> Result<(Vec<Result<Listing>>, FileBounds)> {
        let cancel = self.rewriter.cancel();
        let tables: Vec<_> = turns.iter().map(|turn| turn.subject.table.clone()).collect();
        let listings = self.catalog.list_tables(&tables, cancel)?;
        let mut fields = Vec::new();
        for (turn, listing) in turns.iter().zip(&listings) {
            if let Ok(listing) = listing {
                fields.extend(key_fields(listing, turn.subject));
            }
        }
        let bounds =
            if fields.is_empty() { FileBounds::default() } else { self.catalog.file_bounds(&fields, cancel)? };
        Ok((listings, bounds))
    }

    fn plan(&self, turn: &mut Turn, listing: Listing, bounds: &FileBounds, agenda: &mut Agenda) -> Result<()> {
        let Compaction { budget, dry_run, most_files, .. } = *self.compaction;
        let subject = turn.subject;
        let is_flushing = listing.partitions.iter().flat_map(|listed| &listed.files).any(|file| file.inlined.is_some());
        let outside_window = self.files_outside_window(&listing, &mut agenda.left);
        let admit = |partition: &Partition, file: &DataFile| {
            self.is_selected(partition) && !outside_window.contains(&file.id) && turn.admits(file)
        };
        let planning = Planning {
            admit: &admit,
            most_files: most_files.map(|most| most.saturating_sub(turn.files_created)),
            explain: dry_run,
            minor_only: turn.minor_only,
            later_schemas: &turn.later_schemas,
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
        turn.note_plan(&plan);
        agenda.left.append(&mut plan.left);
        agenda.left.extend(self.meter.cut_down(&mut plan.tasks, subject.fewest_inputs));
        agenda.tasks.append(&mut plan.tasks);
        if let Some(time) = plan.look_again {
            agenda.look_again.insert(subject.table.id, time);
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
