//! What every reorganizing policy does with a partition: repartition, lower the overlap, and split.

use std::collections::BTreeMap;

use super::goal::{Layout, OVERSIZE};
use super::survey::Survey;
use crate::model::size::show;
use crate::model::{Candidate, Group, Plan, Reason};

const KEPT_APART: &str = "updated rows or schema changes keep it apart from files that it overlaps; \
                          snapshot expiry or reorganize_files with major => true will join them";
const WAY_TO_MOVE_IT: &str = "snapshot expiry or reorganize_files with major => true will free it";

/// `overlapping` chooses groups where the overlap is above the limit, and `not_chosen` says why it leaves a file.
pub fn plan_layout(
    layout: &Layout,
    files: &[Candidate],
    overlapping: impl Fn(&Survey) -> Vec<Group>,
    not_chosen: &str,
) -> Plan {
    let survey = Survey::new(layout, files);
    let is_good_enough = survey.is_good_enough();
    let mut plan = Plan::default();
    if files.iter().any(|file| file.misplaced) {
        plan.groups = repartition(&survey);
    } else if !is_good_enough {
        plan.groups = overlapping(&survey);
    }

    let mut taken = vec![false; files.len()];
    for file in plan.files_in_groups() {
        taken[file] = true;
    }
    let usual_reason = why_left(&survey, not_chosen);
    for (position, file) in files.iter().enumerate() {
        if taken[position] {
            continue;
        }
        let needs_work = file.misplaced || layout.must_split(file) || !is_good_enough;
        if survey.may_rewrite(position) && layout.must_split(file) {
            let reason = format!("it is over {OVERSIZE} times the target of {}", show(layout.target));
            plan.groups.push(survey.group(vec![position], &reason));
        } else if needs_work && file.unmergeable && !survey.may_rewrite(position) {
            plan.leave([position], format!("{}; {WAY_TO_MOVE_IT}", file.why_unmergeable()));
        } else {
            plan.left.push((position, usual_reason.clone()));
        }
    }
    plan
}

/// All files of a layer are one group, so that each new partition gets few files.
fn repartition(survey: &Survey) -> Vec<Group> {
    // Pinned files have a group of their own, so that the others keep their history.
    let mut by_layer = BTreeMap::<Option<usize>, Vec<usize>>::new();
    for (position, file) in survey.files.iter().enumerate() {
        if survey.may_rewrite(position) {
            let layer = if file.unmergeable { None } else { Some(survey.pile_layer(position)) };
            by_layer.entry(layer).or_default().push(position);
        }
    }
    let reason = "its rows are not partitioned as the table is today";
    by_layer.into_values().map(|positions| survey.group(positions, reason)).collect()
}

fn why_left(survey: &Survey, not_chosen: &str) -> Reason {
    if survey.spread.key_count() == 0 {
        return "it needs no splitting, and the table has neither SORTED BY nor cluster_by to order it by".into();
    }
    if !survey.is_good_enough() {
        return if survey.keeps_layers_apart() { KEPT_APART.into() } else { not_chosen.into() };
    }
    match survey.spread.overlap() {
        Some(overlap) if overlap > survey.max_overlap() => {
            format!("its partition's overlap is {overlap:.2}, but the key's values allow no less").into()
        }
        _ => format!("its partition is within max_overlap ({:.2})", survey.max_overlap()).into(),
    }
}
