//! Fits a partition's groups to the call's limits on bytes, time and outputs.

use super::partition::PartitionPlan;
use super::planning::Planning;
use crate::model::size::MB;
use crate::model::{Candidate, Group};
use crate::policy::layout::{Coverage, bytes_when_arranged, cut_to_step};
use crate::policy::worth;

/// A step is forecast to take at most this share of `max_bytes`. One that passes the limit is stopped, and lost.
const SHARE_OF_THE_BYTES: f64 = 0.8;
/// A step must end within `max_duration`, so it is sized for a slow machine.
const SLOW_BYTES_PER_SECOND: f64 = 5.0 * MB as f64;

const NO_STEP_GAINS: &str = "no step within the call's budget would lower the overlap further; a larger budget may";

/// The most that one task should write, where several files could make smaller tasks.
pub fn bytes_of_a_step(planning: &Planning) -> u64 {
    let by_bytes = planning.budget_bytes.map_or(f64::MAX, |bytes| bytes as f64 * SHARE_OF_THE_BYTES);
    let by_time = planning.budget_time.map_or(f64::MAX, |time| time.as_secs_f64() * SLOW_BYTES_PER_SECOND);
    by_bytes.min(by_time) as u64
}

/// The bytes that a group is expected to write.
pub fn bytes_of(files: &[Candidate], group: &Group) -> u64 {
    if group.reorganizes {
        group.files.iter().map(|&file| bytes_when_arranged(&files[file], group)).sum()
    } else {
        worth::cost(files, group)
    }
}

/// Cuts each reorganizing group that is too large down to its next step. Where one has none, it says why.
pub fn cut_to_steps(partition: &mut PartitionPlan, step_bytes: u64, most_outputs: u64) -> Option<&'static str> {
    let PartitionPlan { candidates, plan, .. } = partition;
    let most_bytes = |group: &Group| step_bytes.min(most_outputs.saturating_mul(group.target));
    let is_too_large = |group: &mut Group| group.reorganizes && bytes_of(candidates, group) > most_bytes(group);
    let too_large: Vec<Group> = plan.groups.extract_if(.., is_too_large).collect();
    if too_large.is_empty() {
        return None;
    }
    let coverage = Coverage::of(candidates);
    let mut why_stuck = None;
    for group in too_large {
        let Some(step) = cut_to_step(candidates, &coverage, &group, most_bytes(&group)) else {
            plan.leave(group.files, NO_STEP_GAINS);
            why_stuck = Some(NO_STEP_GAINS);
            continue;
        };
        let waiting: Vec<usize> =
            group.files.iter().copied().filter(|file| step.binary_search(file).is_err()).collect();
        let mut reason = group.reason.clone();
        if !waiting.is_empty() {
            reason = format!("{reason}; this is one step, and {} more file(s) are still due", waiting.len()).into();
        }
        plan.leave(waiting, "it waits for a later step, as the call's budget is too small to take all files at once");
        plan.groups.push(Group { files: step, reason, ..group });
    }
    why_stuck
}

/// Keeps the groups whose outputs there is room for, and counts those off.
pub fn keep_within(partition: &mut PartitionPlan, room: &mut u64) {
    let has_room = |group: &Group| {
        let outputs = worth::cost(&partition.candidates, group).div_ceil(group.target).max(1);
        if outputs > *room {
            return false;
        }
        *room -= outputs;
        true
    };
    partition.plan.keep_groups(has_room, "its outputs would pass the table's max_compacted_files");
}
