//! The policy of `reorganize_files`: the least rewriting that brings a partition within `max_overlap` at once.

use crate::model::{Candidate, Group, Plan, Timestamp};
use crate::policy::contract::Policy;
use crate::policy::layout::{Layout, Majors, MeasuredPartition, OverlapSet, plan_layout};

/// A plan aims this share of the way from 1 to `max_overlap`. The overlap afterwards is only a forecast, and a
/// partition that ended just above the limit would be rewritten again.
const AIM: f64 = 0.7;
/// Neighbours that share up to this part of a file's rows are first tried as if they did not overlap.
const MOST_SLACK: f64 = 0.25;

const NOT_NEEDED: &str = "to rewrite it would lower the overlap too little";

/// The policy of `reorganize_files`.
pub struct Reorganize {
    pub layout: Layout,
}

/// Tries the smallest runs first, so that a big run is rewritten only if the goal needs that.
fn least_rewriting(measured: &MeasuredPartition) -> Vec<OverlapSet> {
    let slack_of_a_file = (AIM * (measured.max_overlap() - 1.0)).min(MOST_SLACK);
    for slack in [slack_of_a_file / measured.files.len() as f64, 0.0] {
        for largest_run in measured.run_sizes() {
            let sets = measured.overlap_sets(|file| measured.run_size(file) <= largest_run, slack);
            if let Some(enough) = fewest_that_reach_the_goal(measured, sets) {
                return enough;
            }
        }
    }
    // History or the keys' values put the goal out of reach, so do what gains something.
    let mut sets = measured.overlap_sets(|_| true, 0.0);
    sets.retain(|set| measured.is_worth_rewriting(set));
    sets
}

fn fewest_that_reach_the_goal(measured: &MeasuredPartition, mut sets: Vec<OverlapSet>) -> Option<Vec<OverlapSet>> {
    sets.retain(|set| set.gain() > 0.0);
    sets.sort_by(|one, other| other.gain_per_byte().total_cmp(&one.gain_per_byte()));
    let mut overlaps = measured.coverage.avoidable_overlap_by_key();
    let mut file_count = measured.files.len();
    for (number, set) in sets.iter().enumerate() {
        set.apply_to(&mut overlaps);
        file_count = file_count - set.files.len() + set.outputs();
        let goal = 1.0 + AIM * (measured.layout.max_overlap_for(file_count, overlaps.len()) - 1.0);
        if overlaps.iter().all(|&overlap| overlap <= goal) {
            sets.truncate(number + 1);
            return Some(sets);
        }
    }
    None
}

fn overlapping_groups(measured: &MeasuredPartition) -> Vec<Group> {
    let reason = format!("its files overlap more than max_overlap ({:.2}) allows", measured.max_overlap());
    least_rewriting(measured).into_iter().map(|set| measured.group(set.files, &reason)).collect()
}

impl Policy for Reorganize {
    fn plan(&self, files: &[Candidate], _: Timestamp) -> Plan {
        plan_layout(&self.layout, files, overlapping_groups, NOT_NEEDED)
    }

    fn plan_minor(&self, files: &[Candidate], _: Timestamp) -> Plan {
        let layout = Layout { majors: Majors::Never, ..self.layout.clone() };
        plan_layout(&layout, files, overlapping_groups, NOT_NEEDED)
    }

    fn may_merge(&self, _: u64) -> bool {
        false
    }

    fn layout(&self) -> Option<&Layout> {
        Some(&self.layout)
    }
}
