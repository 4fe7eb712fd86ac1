//! What a commit is given, and what it answers.

use std::collections::BTreeSet;

use super::writers::Pause;
use crate::catalog::JournalRow;
use crate::model::{DataFile, Deletes, Result, Rewritten, SnapshotId, TableId, Task};

/// A task with the files that are to take its inputs' place.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub task: &'a Task,
    pub rewritten: &'a Rewritten,
}

/// Changes of any tables, for one snapshot.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub changes: &'a [Change<'a>],
    pub keeps_imported: &'a dyn Fn(TableId) -> bool,
    /// Whether the others are postponed while some changes lack new deletes. That saves writers a second commit.
    pub stays_together: bool,
    /// A commit that is not ready before this pause is over is postponed.
    pub pause: Option<Pause>,
    /// Sees the changes that are about to be committed, as late as it can without holding up a writer. Its error
    /// ends the commit.
    pub last_look: &'a dyn Fn(&[Change]) -> Result<()>,
    /// Gives the journal's rows for the changes that are committed.
    pub journal: &'a dyn Fn(&[Change]) -> Result<Vec<JournalRow>>,
}

impl<'a> Batch<'a> {
    pub(super) fn tables(&self) -> BTreeSet<TableId> {
        self.changes.iter().map(|change| change.task.table().id).collect()
    }

    /// The inputs that leave the catalog, since the outputs replace them at every snapshot.
    pub(super) fn replaced_inputs(&self) -> impl Iterator<Item = &'a DataFile> {
        let changes = self.changes.iter().filter(|change| change.task.history.replaces_inputs());
        changes.flat_map(|change| change.task.rewritten_files())
    }

    /// The staged files whose rows leave the catalog's tables of inlined rows.
    pub(super) fn inlined_inputs(&self) -> impl Iterator<Item = &'a DataFile> {
        self.changes.iter().flat_map(|change| change.task.inlined_inputs())
    }

    /// The inputs that end at the commit, and stay for older snapshots.
    pub(super) fn retained_inputs(&self) -> impl Iterator<Item = &'a DataFile> {
        let changes = self.changes.iter().filter(|change| change.task.history.ends_inputs());
        changes.flat_map(|change| &change.task.inputs)
    }

    /// The inputs whose delete file ends at the commit, and is succeeded by another.
    pub(super) fn inputs_with_expired_rows(&self) -> impl Iterator<Item = &'a DataFile> {
        let changes = self.changes.iter().filter(|change| change.rewritten.successor.is_some());
        changes.flat_map(|change| &change.task.inputs)
    }

    /// Whether an input may be removed from storage once no snapshot needs it.
    pub(super) fn may_remove(&self, change: &Change, input: &DataFile) -> bool {
        input.mapping.is_none() || !(self.keeps_imported)(change.task.table().id)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Committed(SnapshotId),
    /// The inputs now have these deletes, one entry for each.
    DeletesChanged(Vec<Deletes>),
    /// Nothing is wrong with it. See `Batch::stays_together` and `Batch::pause`.
    Postponed,
    Conflict(String),
}

pub struct Commit {
    /// One for each change.
    pub verdicts: Result<Vec<Verdict>>,
    /// The snapshot of the last COMMIT that was sent. Without one, an error means that nothing was committed.
    pub sent: Option<SnapshotId>,
}
