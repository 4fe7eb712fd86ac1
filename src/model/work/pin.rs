//! A named hold on a snapshot.

use crate::model::{SnapshotId, Timestamp};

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
}

impl std::fmt::Display for Pin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "pin '{}' on snapshot {}", self.name, self.snapshot)
    }
}
