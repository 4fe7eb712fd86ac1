//! What one call asks of the driver.

use std::collections::{BTreeMap, BTreeSet};

use super::budget::Budget;
use super::plan::Subject;
use crate::model::{FileId, Outcome, PartitionFilter, Reason, TableId, Task, Timestamp};

/// The files that a call may take.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    pub partition: Option<PartitionFilter>,
    /// Only files that begin at this time or later.
    pub newer_than: Option<Timestamp>,
    /// Only files that begin before this time.
    pub older_than: Option<Timestamp>,
}

impl Selection {
    /// Why a file that begins at this time is left out, if it is.
    pub(super) fn excludes(&self, begin: Timestamp) -> Option<&'static str> {
        if self.newer_than.is_some_and(|earliest| begin < earliest) {
            return Some("it is older than newer_than");
        }
        if self.older_than.is_some_and(|limit| begin >= limit) {
            return Some("it is newer than older_than");
        }
        None
    }
}

/// Asks that a table's inlined rows and deletes leave the catalog.
#[derive(Clone, Debug)]
pub struct Flush {
    pub reason: Reason,
    /// The size of the files for the rows that no merge takes along.
    pub target: u64,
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
    /// Neither the selection nor a budget of bytes or files holds these back.
    pub flushes: BTreeMap<TableId, Flush>,
    /// In a dry run, the files that an earlier step would have ended.
    pub ended: BTreeSet<FileId>,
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
            flushes: BTreeMap::new(),
            ended: BTreeSet::new(),
        }
    }
}

/// What planning has found.
#[derive(Default)]
pub struct RoundPlan {
    /// The tasks that the budget has room for.
    pub tasks: Vec<Task>,
    /// What is left alone, or could not be planned.
    pub left: Vec<Outcome>,
    /// When the passing of time alone can make more of a table's files due.
    pub look_again: BTreeMap<TableId, Timestamp>,
}

impl RoundPlan {
    /// Adds these tasks, first and without the inputs that another task takes already.
    pub(super) fn add_for_remaining_inputs(&mut self, mut tasks: Vec<Task>) {
        let taken: foldhash::HashSet<_> =
            self.tasks.iter().flat_map(|task| &task.inputs).map(|input| input.id).collect();
        for task in &mut tasks {
            task.inputs.retain(|input| !taken.contains(&input.id));
        }
        tasks.retain(|task| !task.inputs.is_empty());
        self.tasks.splice(..0, tasks);
    }

    pub(super) fn put_most_valuable_first(&mut self) {
        self.tasks.sort_by(|one, other| other.value.total_cmp(&one.value));
    }
}
