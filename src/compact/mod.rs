//! Plans, executes and commits. Each step can be called alone, and the values between them can be serialised.

mod budget;
mod commit;
mod compaction;
mod execute;
mod parcel;
pub mod plan;
mod sweep;

pub use budget::Budget;
pub use commit::Finished;
pub use compaction::{Agenda, Compaction, Selection};
pub use parcel::{Parcel, ResultParcel, TaskParcel};
use plan::forecast;
pub use plan::{OldPlanning as Planning, TablePlan};
pub use sweep::{Subject, Sweep};

use crate::catalog::{Catalog, Scope};
use crate::model::size::MIB;
use crate::model::{
    Cancel, DataFile, Error, FileId, Outcome, Partition, PartitionFilter, PolicySettings, Progress, Result, Status,
    Table,
};
use crate::policy::{Chosen, Policy};
use crate::rewrite::{Limits, OnWrite, Rewriter};

/// DuckLake's default.
const DEFAULT_TARGET: u64 = 512 * MIB;

#[derive(Clone, Debug)]
pub struct Options {
    pub limits: Limits,
    pub verify: bool,
    pub check_pages: bool,
    pub keep_imported_files: bool,
    /// The caller's settings, as the table options that they override.
    pub overrides: Vec<(String, String)>,
    pub progress: Progress,
}

/// One lake, for the length of one call.
pub struct Compactor {
    pub catalog: Catalog,
    pub rewriter: Rewriter,
    options: Options,
    on_write: parking_lot::Mutex<Box<OnWrite<'static>>>,
}

/// What to do with one table.
pub struct Job<'a> {
    pub policy: &'a dyn Policy,
    pub partition: Option<&'a PartitionFilter>,
    pub dry_run: bool,
    /// The most outputs.
    pub most_files: Option<u64>,
    /// Whether to go on until a second call would find nothing. Outputs can be small enough to merge again.
    pub settle: bool,
}

pub fn target_of(table: &Table) -> u64 {
    table.number("target_file_size").filter(|&target| target > 0).unwrap_or(DEFAULT_TARGET)
}

/// The policy that settings describe, with the table's DuckLake options where they are silent.
pub fn policy_of(table: &Table, settings: &PolicySettings) -> Result<Chosen> {
    Chosen::new(settings, target_of(table), table.number("rewrite_delete_threshold"))
        .map_err(|error| Error::Lake(format!("{error}, in the policy of {table}")))
}

impl Compactor {
    pub fn new(catalog: Catalog, options: Options, cancel: Cancel) -> Result<Self> {
        let rewriter = Rewriter::new(catalog.connection(), options.limits, cancel)?;
        let progress = options.progress.clone();
        let on_write = Box::new(move |rows, bytes| {
            progress.wrote(rows, bytes);
            Ok(())
        });
        Ok(Self { catalog, rewriter, options, on_write: parking_lot::Mutex::new(on_write) })
    }

    pub fn cancel(&self) -> &Cancel {
        self.rewriter.cancel()
    }

    /// The tables in a scope. One whose `auto_compact` is off is taken only by name.
    pub fn tables(&self, scope: &Scope) -> Result<Vec<Table>> {
        let mut tables = self.all_tables(scope)?;
        tables.retain(|table| scope.table.is_some() || table.flag("auto_compact") != Some(false));
        Ok(tables)
    }

    pub fn all_tables(&self, scope: &Scope) -> Result<Vec<Table>> {
        let mut tables = self.catalog.tables(scope, self.cancel())?;
        tables.iter_mut().for_each(|table| table.options.extend(self.options.overrides.iter().cloned()));
        Ok(tables)
    }

    /// An interrupt is the only error. Any other is an outcome.
    pub fn compact(&self, table: &Table, job: &Job) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        match self.rounds(table, job, &mut outcomes) {
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(error) => outcomes.push(Outcome::new(table, &Partition::default(), Status::Failed, error)),
            Ok(()) => {}
        }
        Ok(outcomes)
    }

    fn rounds(&self, table: &Table, job: &Job, outcomes: &mut Vec<Outcome>) -> Result<()> {
        // Later rounds take only our outputs and what the first left, so that a busy writer cannot keep us going.
        let (mut newest, mut ours, mut tried) =
            (FileId(i64::MAX), foldhash::HashSet::default(), foldhash::HashSet::<FileId>::default());
        loop {
            let admit = |partition: &Partition, file: &DataFile| {
                job.partition.is_none_or(|filter| filter.matches(partition))
                    && !tried.contains(&file.id)
                    && (file.id <= newest || ours.contains(&file.stored.path))
            };
            let created: u64 = outcomes.iter().map(|outcome| outcome.files_created).sum();
            let planning = Planning {
                policy: job.policy,
                admit: &admit,
                most_files: job.most_files.map(|most| most.saturating_sub(created)),
                explain: job.dry_run,
            };
            let plan = self.plan(table, &planning)?;
            if job.dry_run {
                outcomes.extend(plan.tasks.iter().map(forecast::outcome).chain(plan.left));
                return Ok(());
            }
            newest = newest.min(plan.newest_file);
            tried.extend(plan.unreadable);
            // A group that gained nothing is planned again, as its files may fit with what the others have become.
            outcomes.retain(|outcome| outcome.status != Status::Skipped);
            let inputs: Vec<Vec<_>> =
                plan.tasks.iter().map(|task| task.inputs.iter().map(|input| input.id).collect()).collect();
            outcomes.extend(plan.left);
            let (before, mut may_leave_work) = (ours.len(), plan.may_leave_work);
            for ((outcome, paths), inputs) in self.run_until(plan.tasks, None)?.into_iter().zip(inputs) {
                tried.extend(inputs.into_iter().filter(|_| outcome.status != Status::Skipped));
                may_leave_work |= paths.len() > 1;
                outcomes.push(outcome);
                ours.extend(paths);
            }
            if ours.len() == before || !(plan.put_off || job.settle && may_leave_work) {
                return Ok(());
            }
        }
    }
}

impl Drop for Compactor {
    fn drop(&mut self) {
        self.remove_litter();
    }
}
