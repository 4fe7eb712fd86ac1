//! The policy of `reorganize_files`: the least rewriting that brings a partition within `max_overlap` at once.

use crate::model::{Candidate, Group, Plan, Timestamp};
use crate::policy::contract::Policy;
use crate::policy::layout::{Layout, Majors, Pile, Survey, plan_layout};

/// A plan aims this share of the way from 1 to `max_overlap`. The overlap afterwards is only a forecast, and a
/// partition that ended just above the limit would be rewritten again.
const AIM: f64 = 0.7;
/// Neighbours that share up to this part of a file's rows are first tried as if they did not overlap.
const MOST_SLACK: f64 = 0.25;

const NOT_NEEDED: &str = "to rewrite it would lower the overlap too little";

pub struct Reorganize {
    pub layout: Layout,
}

/// Tries the smallest runs first, so that a big run is rewritten only if the goal needs that.
fn least_rewriting(survey: &Survey) -> Vec<Pile> {
    let slack_of_a_file = (AIM * (survey.max_overlap() - 1.0)).min(MOST_SLACK);
    for slack in [slack_of_a_file / survey.files.len() as f64, 0.0] {
        for largest_run in survey.run_sizes() {
            let piles = survey.piles(|file| survey.run_size(file) <= largest_run, slack);
            if let Some(enough) = fewest_that_reach_the_goal(survey, piles) {
                return enough;
            }
        }
    }
    // History or the keys' values put the goal out of reach, so do what gains something.
    let mut piles = survey.piles(|_| true, 0.0);
    piles.retain(|pile| survey.is_worth_rewriting(pile));
    piles
}

fn fewest_that_reach_the_goal(survey: &Survey, mut piles: Vec<Pile>) -> Option<Vec<Pile>> {
    piles.retain(|pile| pile.gain() > 0.0);
    piles.sort_by(|one, other| other.gain_per_byte().total_cmp(&one.gain_per_byte()));
    let mut overlaps = survey.spread.avoidable_overlap_by_key();
    let mut file_count = survey.files.len();
    for (number, pile) in piles.iter().enumerate() {
        pile.apply_to(&mut overlaps);
        file_count = file_count - pile.files.len() + pile.outputs();
        let goal = 1.0 + AIM * (survey.layout.max_overlap_for(file_count, overlaps.len()) - 1.0);
        if overlaps.iter().all(|&overlap| overlap <= goal) {
            piles.truncate(number + 1);
            return Some(piles);
        }
    }
    None
}

fn overlapping_groups(survey: &Survey) -> Vec<Group> {
    let reason = format!("its files overlap more than max_overlap ({:.2}) allows", survey.max_overlap());
    least_rewriting(survey).into_iter().map(|pile| survey.group(pile.files, &reason)).collect()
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
