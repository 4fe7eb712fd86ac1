//! A named hold on a snapshot.

use std::time::Duration;

use crate::model::{SnapshotId, Timestamp};

/// A name that keeps a snapshot from expiring.
#[derive(Clone, Debug, PartialEq)]
pub struct Pin {
    pub name: String,
    pub snapshot: SnapshotId,
    /// Whether a reader of the change feed has read up to the snapshot. All later ones then stay too, and their rows
    /// are not compacted.
    pub changes: bool,
    pub pinned_at: Timestamp,
    /// From then on it holds nothing.
    pub expires_at: Option<Timestamp>,
}

impl Pin {
    pub fn is_in_force(&self, now: Timestamp) -> bool {
        self.expires_at.is_none_or(|end| now < end)
    }

    /// Whether it keeps a snapshot that reads what began at `begin` and ended at `end`.
    pub fn keeps(&self, begin: SnapshotId, end: SnapshotId) -> bool {
        self.snapshot < end && (self.changes || begin <= self.snapshot)
    }

    /// How long it holds after it was set or moved.
    pub fn lifetime(&self) -> Option<Duration> {
        self.expires_at.map(|end| end.since(self.pinned_at))
    }

    /// Why the rows that are newer than a pin with `changes` are left where they are.
    pub fn why_it_holds_rows(&self) -> String {
        format!("the reader of the change feed with {self} has not read them")
    }
}

impl std::fmt::Display for Pin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "pin '{}' on snapshot {}", self.name, self.snapshot)
    }
}
