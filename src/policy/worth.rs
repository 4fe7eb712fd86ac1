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
    let count = group.files.len() as f64;
    // A group that reorganizes may leave as many files as it takes, but a filter then opens few of them.
    let files_spared = if group.reorganizes { count } else { count - 1.0 };
    let mut spared = files_spared * FILE_COST;
    let mut seconds_waited = 0.0;
    for file in group.files.iter().map(|&file| &files[file]) {
        if group.kind == Kind::Major && file.deleted > 0 {
            // Readers no longer open its delete file, nor read its deleted rows.
            spared += FILE_COST + file.weight as f64 * file.deleted_share();
        }
        seconds_waited += now.since(file.last_written).as_secs_f64();
    }
    let mean_hours_waited = seconds_waited / count / 3600.0;
    spared / (cost(files, group) as f64 + FILE_COST) * (1.0 + mean_hours_waited)
}
