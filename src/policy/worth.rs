//! What a group costs and what it gains, so that a bounded call does the most valuable work first.

use super::packing::Bin;
use crate::model::size::MB;
use crate::model::{Candidate, Group, Kind, Timestamp};

/// Opening a file costs a reader, or a merge, about as much as this many bytes.
const FILE_COST: f64 = MB as f64;

/// The bytes that a group is expected to write.
pub fn cost(files: &[Candidate], group: &Group) -> u64 {
    Bin::of(files, group.files.iter().copied(), group.kind).bytes()
}

/// What readers are spared for each byte written. It grows with every hour that the files have waited, so that
/// a partition with dear work gets its turn beside one that always has cheap work.
pub fn value(files: &[Candidate], group: &Group, now: Timestamp) -> f64 {
    let inputs = || group.files.iter().map(|&file| &files[file]);
    let count = group.files.len() as f64;
    let mut spared = (count - 1.0) * FILE_COST;
    if group.kind == Kind::Major {
        let dirty = inputs().filter(|file| file.deleted > 0);
        spared += dirty.map(|file| FILE_COST + file.weight as f64 * file.deleted_share()).sum::<f64>();
    }
    let hours = inputs().map(|file| now.since(file.last_written).as_secs_f64()).sum::<f64>() / count / 3600.0;
    spared / (cost(files, group) as f64 + FILE_COST) * (1.0 + hours)
}
