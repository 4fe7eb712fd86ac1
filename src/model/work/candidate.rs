//! What a policy is given, and what it answers.

use std::sync::Arc;

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::model::Timestamp;

/// A live data file, as far as a policy needs to know it.
#[derive(Clone, Debug, Default)]
pub struct Candidate {
    /// Bytes in storage.
    pub size: u64,
    /// The bytes that its rows are expected to take in a merge's output. A tiny file is mostly footer.
    pub weight: u64,
    /// Bytes of its footer, which an output pays for once.
    pub footer: u64,
    /// Rows in the file, deleted ones included.
    pub rows: u64,
    pub deleted: u64,
    /// When its oldest and its newest rows were committed. A merge keeps both.
    pub first_written: Timestamp,
    pub last_written: Timestamp,
    /// A merge joins only files of one era. An added or widened field that history still sees starts the next.
    pub era: u32,
    /// The row ids that a merge would keep, where another file may hold a version of one of them.
    pub row_ids: Option<Arc<RoaringTreemap>>,
    /// Only a major compaction may take it, as where history still sees its deletion vectors.
    pub pinned: bool,
}

impl Candidate {
    pub fn deleted_share(&self) -> f64 {
        self.deleted as f64 / self.rows.max(1) as f64
    }

    /// The bytes that it is expected to add to the output of a compaction of this kind.
    pub fn weight_in(&self, kind: Kind) -> u64 {
        match kind {
            Kind::Minor => self.weight,
            Kind::Major => (self.weight as f64 * (1.0 - self.deleted_share())) as u64,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    /// Replaces files throughout history, and keeps their deleted rows.
    Minor,
    /// Ends files, and writes their live rows anew.
    Major,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["minor", "major"][self as usize]
    }
}

/// A sentence for the user. Many files share one.
pub type Reason = Arc<str>;

/// Files of one partition that become one output. Only a file larger than the target becomes several.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub kind: Kind,
    /// Positions in the list of candidates, ascending.
    pub files: Vec<usize>,
    pub target: u64,
    pub reason: Reason,
}

/// A policy's answer for one partition. Each candidate is in one group, or is left alone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub groups: Vec<Group>,
    pub left: Vec<(usize, Reason)>,
}

impl Plan {
    pub fn leave(&mut self, files: impl IntoIterator<Item = usize>, reason: impl Into<Reason>) {
        let reason = reason.into();
        self.left.extend(files.into_iter().map(|file| (file, reason.clone())));
    }
}
