//! What the writer of the outputs must know of a row group, to decide whether it begins a new file.

use crate::model::Partition;

/// Rows that share no output with any others.
#[derive(Clone, Debug)]
pub struct Section {
    pub partition: Partition,
    /// At most.
    pub rows: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Placement {
    /// The section's number.
    pub section: usize,
    pub start: Start,
}

/// Where a row group begins. Two files that share a value of the leading key both have to be read for it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Start {
    /// The next row group may begin a file as well as this one.
    #[default]
    Anywhere,
    /// With a value that has about so many rows, and fills several row groups.
    LongValue { rows: u64 },
    /// Within the value that the row group before it ended with.
    MidValue,
}
