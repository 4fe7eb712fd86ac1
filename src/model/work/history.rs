//! How a task treats the history of its rows.

use serde::{Deserialize, Serialize};

use crate::model::{DataFile, Deletes, Kind, SnapshotId};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
pub enum History {
    /// The outputs replace the inputs at every snapshot. Each row keeps its snapshot, and deleted rows stay.
    #[serde(rename = "Minor")]
    Kept {
        /// No output begins earlier, since the task's columns are the schema there.
        begin: SnapshotId,
        /// The oldest retained snapshot. No reader can see a row that was deleted before it.
        drop_before: SnapshotId,
    },
    /// The inputs end at the commit, and stay for older snapshots. The outputs begin there, with the live rows.
    #[serde(rename = "Major")]
    BegunAnew,
    /// The inputs stay as they are, and there are no outputs. Each input gets one delete file that dates all its deletes.
    DeletesFolded,
    /// The inputs end at the commit, and stay for older snapshots. There are no outputs, so their rows are deleted.
    FilesExpired,
    /// The one input stays. From the commit on, it has a delete file that also holds the task's `expired_rows`.
    RowsExpired,
}

impl History {
    pub fn kind(self) -> Kind {
        match self {
            Self::Kept { .. } | Self::DeletesFolded => Kind::Minor,
            Self::BegunAnew | Self::FilesExpired | Self::RowsExpired => Kind::Major,
        }
    }

    /// The rows of an input that were deleted before this snapshot are left out of the outputs.
    pub fn drop_before(self, input: &DataFile) -> SnapshotId {
        match self {
            Self::Kept { drop_before, .. } => input.first_seen(drop_before),
            Self::BegunAnew => SnapshotId(i64::MAX),
            Self::DeletesFolded | Self::FilesExpired | Self::RowsExpired => SnapshotId(0),
        }
    }

    /// How many of a file's rows are left out for certain. Where a retained snapshot still sees some of the deleted
    /// rows, only the delete files can tell.
    pub fn rows_surely_dropped(self, input: &DataFile) -> u64 {
        match self {
            Self::Kept { drop_before, .. } if input.has_seen_deletes(drop_before) => 0,
            Self::Kept { .. } | Self::BegunAnew => input.deletes.count(),
            Self::DeletesFolded | Self::FilesExpired | Self::RowsExpired => 0,
        }
    }

    /// Whether the outputs say for each row, and for each delete, at which snapshot it was committed. Those of a major
    /// compaction must not: its inputs still serve the older snapshots, where a later merge would show the rows twice.
    pub fn dates_rows(self) -> bool {
        matches!(self, Self::Kept { .. })
    }

    pub fn has_outputs(self) -> bool {
        matches!(self, Self::Kept { .. } | Self::BegunAnew)
    }

    pub fn expires_rows(self) -> bool {
        matches!(self, Self::FilesExpired | Self::RowsExpired)
    }

    /// Whether the inputs leave the catalog.
    pub fn replaces_inputs(self) -> bool {
        matches!(self, Self::Kept { .. })
    }

    /// Whether the inputs end at the commit, and stay in the catalog for the snapshots before it.
    pub fn ends_inputs(self) -> bool {
        matches!(self, Self::BegunAnew | Self::FilesExpired)
    }

    /// Whether an input with these deletes gets a delete file that holds them all. Where it ends, a later flush by
    /// DuckLake would otherwise give it a delete file that lasts, and history its rows twice.
    pub fn folds(self, deletes: &Deletes) -> bool {
        match self {
            Self::Kept { .. } | Self::RowsExpired => false,
            Self::BegunAnew | Self::FilesExpired => !deletes.inlined.is_empty(),
            Self::DeletesFolded => true,
        }
    }

    /// The `begin_snapshot` and the `partial_max` of an output whose rows were committed from `first` to `last`.
    pub fn snapshots_of_output(self, first: SnapshotId, last: SnapshotId) -> Option<(SnapshotId, SnapshotId)> {
        match self {
            Self::Kept { begin, .. } => Some((begin.max(first), begin.max(last))),
            _ => None,
        }
    }
}
