//! Makes candidates, and reads plans.

use std::sync::Arc;
use std::time::Duration;

use lake_compactor::model::size::MB;
use lake_compactor::model::{Candidate, Plan, Timestamp};

pub const HOUR: u64 = 3600;

pub fn at(second: u64) -> Timestamp {
    Timestamp::default().plus(Duration::from_secs(second))
}

pub fn file(size: u64, second: u64) -> Candidate {
    let written = at(second);
    Candidate { size, weight: size, rows: 1000, first_written: written, last_written: written, ..Candidate::default() }
}

/// Files of these sizes in MB, written a minute apart.
pub fn sized(megabytes: &[u64]) -> Vec<Candidate> {
    (0..).zip(megabytes).map(|(minute, size)| file(size * MB, minute * 60)).collect()
}

pub fn stream(count: u64, size: u64, gap: u64) -> Vec<Candidate> {
    (0..count).map(|number| file(size, number * gap)).collect()
}

pub fn holding(file: Candidate, ids: impl IntoIterator<Item = u64>) -> Candidate {
    Candidate { row_ids: Some(Arc::new(ids.into_iter().collect())), ..file }
}

/// The moment of the last write.
pub fn just_after(files: &[Candidate]) -> Timestamp {
    files.iter().map(|file| file.last_written).max().unwrap_or_default()
}

pub fn groups(plan: &Plan) -> Vec<Vec<usize>> {
    plan.groups.iter().map(|group| group.files.clone()).collect()
}

pub fn group_lengths(plan: &Plan) -> Vec<usize> {
    plan.groups.iter().map(|group| group.files.len()).collect()
}

#[track_caller]
pub fn assert_left(plan: &Plan, file: usize, words: &str) {
    let reason = plan.left.iter().find(|(left, _)| *left == file).map(|(_, reason)| reason);
    assert!(reason.is_some_and(|reason| reason.contains(words)), "file {file} is left with {reason:?}");
}
