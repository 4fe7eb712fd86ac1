//! What a policy is given, and what it answers.

use std::sync::Arc;

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::model::{ColumnType, FieldId, Run, Timestamp};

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
    /// Whether it may hold the values of a column or field that has been dropped.
    pub has_dropped_column: bool,
    /// When its oldest and its newest rows were committed. A merge keeps both.
    pub first_written: Timestamp,
    pub last_written: Timestamp,
    /// A merge joins only files of one era. An added or widened field that history still sees starts the next.
    pub era: u32,
    /// Fields that it holds at a type whose cast depends on the reader's time zone, each with that type. An output
    /// holds them so too, and so no group joins files that differ in this. A policy is never shown such files together.
    pub uncast: Vec<(FieldId, ColumnType)>,
    /// The row ids that a merge would keep, where another file may hold a version of one of them.
    pub row_ids: Option<Arc<RoaringTreemap>>,
    /// Only a major compaction may take it, as where history still sees its deletion vectors.
    pub unmergeable: bool,
    /// The cause of `unmergeable`, for the user.
    pub unmergeable_because: Option<&'static str>,
    /// No group may take it. It still tells the policy when the partition was written to.
    pub hidden: bool,
    /// One for each key of the policy's layout.
    pub ranges: Vec<KeyRange>,
    /// The run that it was written in, if that was for the policy's layout.
    pub run: Option<Run>,
    /// It is not partitioned by the table's spec of today. Only a policy with a layout is told.
    pub misplaced: bool,
}

/// A file's bounds on one key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyRange {
    /// It has no value there, but for NULLs.
    Empty,
    Unknown,
    /// As finite numbers, which compare as the bounds of the partition's files do.
    Between {
        low: f64,
        high: f64,
    },
}

impl Candidate {
    /// Keeps it out of every merge, for this cause.
    pub fn keep_from_merging(&mut self, cause: &'static str) {
        self.unmergeable = true;
        self.unmergeable_because = Some(cause);
    }

    pub fn why_unmergeable(&self) -> &'static str {
        self.unmergeable_because.unwrap_or("history keeps it from merging")
    }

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

/// The two kinds of compaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    /// Replaces files throughout history, and keeps their deleted rows.
    Minor,
    /// Ends files, and writes their live rows anew.
    Major,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Minor => "minor",
            Self::Major => "major",
        }
    }
}

/// A sentence for the user. Many files share one.
pub type Reason = Arc<str>;

/// Files of one partition that one task rewrites.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub kind: Kind,
    /// Positions in the list of candidates, ascending.
    pub files: Vec<usize>,
    pub target: u64,
    pub reason: Reason,
    /// Whether its purpose is the layout of the rows, so that it gains even where the files become no fewer.
    pub reorganizes: bool,
}

impl Group {
    pub fn new(kind: Kind, mut files: Vec<usize>, target: u64, reason: impl Into<Reason>) -> Self {
        files.sort_unstable();
        Self { kind, files, target, reason: reason.into(), reorganizes: false }
    }
}

/// A policy's answer for one partition. Each candidate is in one group, or is left alone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub groups: Vec<Group>,
    pub left: Vec<(usize, Reason)>,
    /// Those of the files left that are small, and that no merge had room for.
    pub spare: Vec<usize>,
}

impl Plan {
    /// Records why these files are in no group.
    pub fn leave(&mut self, files: impl IntoIterator<Item = usize>, reason: impl Into<Reason>) {
        let reason = reason.into();
        for file in files {
            self.left.push((file, reason.clone()));
        }
    }

    /// Leaves the files of the groups that are not wanted alone.
    pub fn keep_groups(&mut self, mut is_wanted: impl FnMut(&Group) -> bool, reason: &str) {
        let unwanted = self.groups.extract_if(.., |group| !is_wanted(group));
        let files: Vec<usize> = unwanted.flat_map(|group| group.files).collect();
        self.leave(files, reason);
    }

    pub fn files_in_groups(&self) -> impl Iterator<Item = usize> {
        self.groups.iter().flat_map(|group| group.files.iter().copied())
    }
}
