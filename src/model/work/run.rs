//! The mark that a reorganizing task leaves in the names of its outputs.
//!
//! Bounds cannot always show that files are laid out as well as they can be: long text is cut short in them, a NaN
//! removes them, and an expression has none. Without the mark, such files would be rewritten by every call.

use serde::{Deserialize, Serialize};

use crate::model::FileId;

/// Files that one task has laid out together. To rewrite them again, with no other file, would gain nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Run {
    /// The task's first input. Only one task can replace a file, so this tells the runs of a lake apart.
    pub first_input: FileId,
    /// A checksum of the keys and the target size that the files were laid out for.
    pub layout: u32,
    /// How often, at the least, its rows have been laid out. Steps under a budget end by this count.
    pub steps: u32,
}

impl Run {
    /// Reads the mark of a file named `ducklake-<uuid>-<run>.parquet`.
    pub fn of_path(path: &str) -> Option<Self> {
        let (_, mark) = path.strip_suffix(".parquet")?.rsplit_once("-run")?;
        let (first_input, rest) = mark.split_once('_')?;
        let (layout, steps) = rest.split_once('_')?;
        Some(Self {
            first_input: FileId(i64::from_str_radix(first_input, 16).ok()?),
            layout: u32::from_str_radix(layout, 16).ok()?,
            steps: steps.parse().ok()?,
        })
    }
}

impl std::fmt::Display for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "run{:x}_{:08x}_{}", self.first_input.0, self.layout, self.steps)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_is_read_back_from_a_name_and_from_no_other_part_of_a_path() {
        let run = Run { first_input: FileId(31), layout: 0xabc, steps: 12 };
        assert_eq!(Run::of_path(&format!("/dry-run/ducklake-0a-{run}.parquet")), Some(run));
        assert_eq!(Run::of_path(&format!("/a-{run}/ducklake-0a.parquet")), None);
    }
}
