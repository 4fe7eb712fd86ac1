//! Plans one round for many tables, from one listing, and keeps the tasks that the budget has room for.

use foldhash::HashSet;

use super::budget::Meter;
use super::compaction::{Agenda, Compaction};
use super::options::Options;
use super::plan::{Planning, forecast, key_fields, plan_table};
use super::turn::Turn;
use crate::catalog::{Catalog, FileBounds, Listing, PartitionFiles, PartitionSelection};
use crate::model::{DataFile, Error, FileId, Outcome, Partition, Result, Status, Table};
use crate::rewrite::Rewriter;

pub(super) struct Chooser<'a> {
    pub catalog: &'a Catalog,
    pub rewriter: &'a Rewriter,
    pub compaction: &'a Compaction<'a>,
    pub partitions: Option<PartitionSelection>,
    pub options: &'a Options,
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
        for (number, (turn, listing)) in in_order.into_iter().enumerate() {
            self.rewriter.cancel().check()?;
            let table = &turn.subject.table;
            if is_hurried && number > 0 && self.meter.has_used_half_its_time() {
                let skipped = unplanned(table, Status::Skipped, "max_duration left no time to plan this table");
                agenda.left.push(Outcome { deferred: true, ..skipped });
                continue;
            }
            match listing.and_then(|listing| self.plan(turn, listing, &bounds, &mut agenda)) {
                Ok(()) => {}
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                Err(error) => agenda.left.push(unplanned(table, Status::Failed, error)),
            }
        }
        if self.compaction.budget.is_bounded() {
            agenda.put_most_valuable_first();
        }
        agenda.left.extend(self.meter.keep_affordable(&mut agenda.tasks));
        Ok(agenda)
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
        let outside_window = self.files_outside_window(&listing, &mut agenda.left);
        let admit = |partition: &Partition, file: &DataFile| {
            self.is_selected(partition) && !outside_window.contains(&file.id) && turn.admits(file)
        };
        let planning = Planning {
            admit: &admit,
            most_files: most_files.map(|most| most.saturating_sub(turn.files_created)),
            explain: dry_run,
            keep_imported_files: self.options.settings(subject.table.id).keep_imported_files,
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

fn vec_of_errors(error: &Error, count: usize) -> Vec<Result<Listing>> {
    (0..count).map(|_| Err(error.clone())).collect()
}

fn unplanned(table: &Table, status: Status, reason: impl ToString) -> Outcome {
    Outcome::new(table, &Partition::default(), status, reason)
}
