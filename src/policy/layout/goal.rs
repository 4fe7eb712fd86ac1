//! The layout that a user asks for.

use crate::model::{Candidate, Settings};

/// A file of more than this many target sizes is split.
pub const OVERSIZE: f64 = 1.8;
/// The default `max_overlap` for one key.
const ONE_KEY: f64 = 1.05;
/// The default `max_overlap` for several keys, as a multiple of what a perfect grid of files has.
const OVER_A_GRID: f64 = 1.3;

/// When reorganizing may be a major compaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Majors {
    Never,
    /// Where a group has a file that no merge may take.
    WhereNoMergeMay,
    /// Also to join files that history keeps apart.
    WhereTheyGain,
}

/// The keys, the overlap and the size that a table's files are to have.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// `None` stands for the table's sort keys.
    pub cluster_by: Option<Vec<String>>,
    pub max_overlap: Option<f64>,
    pub target: u64,
    pub majors: Majors,
}

impl Layout {
    pub fn new(settings: &Settings, target: u64, majors: Majors) -> Self {
        Self { cluster_by: settings.cluster_by.clone(), max_overlap: settings.max_overlap, target, majors }
    }

    /// The overlap that is good enough for a partition of so many files.
    pub fn max_overlap_for(&self, files: usize, keys: usize) -> f64 {
        if let Some(stated) = self.max_overlap {
            return stated;
        }
        if keys <= 1 {
            return ONE_KEY;
        }
        // In a grid over two keys, a value of one key lies in a row of √files files.
        let grid = (files as f64).powf(1.0 - 1.0 / keys as f64);
        OVER_A_GRID * grid
    }

    /// A file that was already written for this target is as small as it gets, whatever its size.
    pub fn must_split(&self, file: &Candidate) -> bool {
        file.size as f64 > OVERSIZE * self.target as f64 && file.rows > 1 && file.run.is_none()
    }
}
