//! What one call asks of the driver.

use super::{Budget, Compactor, Subject, Sweep};
use crate::model::{DataFile, Outcome, Partition, PartitionFilter, Result, Task, Timestamp};

/// The files that a call may take.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    pub partition: Option<PartitionFilter>,
    /// Only files that begin at this time or later.
    pub newer_than: Option<Timestamp>,
    /// Only files that begin before this time.
    pub older_than: Option<Timestamp>,
}

/// One call on some tables.
pub struct Compaction<'a> {
    pub subjects: &'a [Subject],
    pub selection: Selection,
    pub budget: Budget,
    pub dry_run: bool,
    /// The most outputs for each table.
    pub most_files: Option<u64>,
    /// Whether to go on until a second call would find nothing. Outputs can be small enough to merge again.
    pub settle: bool,
}

impl<'a> Compaction<'a> {
    /// All that is due in these tables, once and without bounds.
    pub fn of(subjects: &'a [Subject]) -> Self {
        Self {
            subjects,
            selection: Selection::default(),
            budget: Budget::default(),
            dry_run: false,
            most_files: None,
            settle: false,
        }
    }
}

/// What planning has found.
#[derive(Default)]
pub struct Agenda {
    /// The tasks that the budget has room for, the most valuable first.
    pub tasks: Vec<Task>,
    /// What is left alone, or could not be planned.
    pub left: Vec<Outcome>,
}

impl Compaction<'_> {
    fn as_sweep<T>(&self, act: impl FnOnce(&Sweep) -> T) -> T {
        let admit = |partition: &Partition, _: &DataFile| {
            self.selection.partition.as_ref().is_none_or(|filter| filter.matches(partition))
        };
        let Self { subjects, budget, dry_run, most_files, .. } = *self;
        act(&Sweep { tables: subjects, admit: &admit, budget, dry_run, most_files })
    }
}

impl Compactor {
    pub fn run(&self, compaction: &Compaction) -> Result<Vec<Outcome>> {
        compaction.as_sweep(|sweep| self.sweep(sweep))
    }

    pub fn choose_tasks(&self, compaction: &Compaction) -> Result<Agenda> {
        let mut left = Vec::new();
        let tasks = compaction.as_sweep(|sweep| self.choose(sweep, sweep.tables.iter(), None, &mut left))?;
        Ok(Agenda { tasks, left })
    }
}
