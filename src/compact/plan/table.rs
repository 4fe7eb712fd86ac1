//! Plans each partition of a table, and gathers their tasks.

use super::choose::PartitionChooser;
use super::keys::Keys;
use super::partition::{PartitionPlan, is_outdated};
use super::planning::{Planning, Subject, TablePlan};
use super::tasks::{TaskMaker, overlap_of};
use super::{forecast, limits};
use crate::catalog::{FileBounds, Listing, PartitionFiles};
use crate::model::{Outcome, Overlap, Partition, Result, Status, Table, Task, Timestamp};
use crate::policy::layout::Coverage;
use crate::policy::{Ingestion, Policy, join_into_runs};
use crate::rewrite::Rewriter;

pub fn plan_table(
    rewriter: &Rewriter,
    mut listing: Listing,
    subject: &Subject,
    planning: &Planning,
) -> Result<TablePlan> {
    let policy = subject.policy.as_ref();
    let listed = std::mem::take(&mut listing.partitions);
    let listing = &listing;
    let newest_file = listed.iter().flat_map(|partition| &partition.files).map(|file| file.id).max();
    let mut whole = TablePlan { newest_file: newest_file.unwrap_or_default(), ..TablePlan::default() };

    let keys = match policy.layout() {
        Some(layout) => Keys::of(listing, layout.cluster_by.as_deref())?,
        None => Keys::default(),
    };
    let Planning { now, minor_only, explain, later_schemas, .. } = *planning;
    let chooser = PartitionChooser { rewriter, listing, policy, now, minor_only, explain, later_schemas };
    let mut partitions = describe_partitions(listing, listed, policy, &keys, planning);
    for partition in &mut partitions {
        chooser.choose(partition)?;
    }
    let mut maker = TaskMaker::new(listing, &keys, now);
    choose_again_by_shrinkage(&chooser, &mut maker, &mut partitions)?;

    let is_ordered = keys.are_alike || !listing.definition.sort.is_empty();
    let mut room = planning.most_files.unwrap_or(u64::MAX);
    for mut partition in partitions {
        if let Some(reason) = limits::cut_to_steps(&mut partition, limits::bytes_of_a_step(planning), room)
            && !explain
        {
            whole.left.push(Outcome::new(&listing.definition.table, &partition.partition, Status::Skipped, reason));
        }
        whole.put_off |= fit_to_the_call(&mut partition, planning, is_ordered, &mut room);
        note_what_may_follow(&mut whole, &partition, policy, now);
        let coverage = Coverage::of(&partition.candidates);
        let overlap = overlap_of(&partition, &coverage);
        note_unreadable(&mut whole, &listing.definition.table, &partition);
        if explain {
            whole.left.extend(explain_left(&listing.definition.table, &partition, overlap));
        }
        for group in std::mem::take(&mut partition.plan.groups) {
            let inputs = group.files.iter().map(|&file| std::mem::take(&mut partition.files[file])).collect();
            whole.tasks.push(Task { overlap, ..maker.task(&partition, &coverage, &group, inputs) });
        }
    }
    if explain {
        forecast::check(rewriter, &mut whole.tasks)?;
    }
    Ok(whole)
}

fn describe_partitions(
    listing: &Listing,
    listed: Vec<PartitionFiles>,
    policy: &dyn Policy,
    keys: &Keys,
    planning: &Planning,
) -> Vec<PartitionPlan> {
    let mut partitions = Vec::new();
    let mut outdated = Vec::new();
    for PartitionFiles { partition, mut files } in listed {
        files.retain(|file| (planning.admit)(&partition, file));
        if files.is_empty() {
            continue;
        }
        if policy.layout().is_some() && is_outdated(listing, &partition) {
            outdated.push(PartitionFiles { partition, files });
            continue;
        }
        let mut described = PartitionPlan::new(listing, planning.bounds, partition, files);
        if let Some(layout) = policy.layout() {
            described.add_ranges(listing, keys, planning.bounds);
            described.add_runs(listing, keys, layout);
        }
        partitions.push(described);
    }
    if !outdated.is_empty() {
        partitions.push(as_one_partition(listing, planning.bounds, outdated));
    }
    partitions
}

/// The partitions of older specs are planned as one. Each by itself would put a small file into every new partition.
fn as_one_partition(listing: &Listing, bounds: &FileBounds, outdated: Vec<PartitionFiles>) -> PartitionPlan {
    let partition = match &outdated[..] {
        [only] if listing.definition.partition_spec.is_some() => only.partition.clone(),
        _ => Partition::default(),
    };
    let mut files: Vec<_> = outdated.into_iter().flat_map(|listed| listed.files).collect();
    files.sort_by_key(|file| (file.begin, file.row_id_start, file.id));
    let mut described = PartitionPlan::new(listing, bounds, partition, files);
    described.mark_misplaced(listing);
    described
}

/// Where tiny files fill several outputs, it matters how much they shrink. A trial on one group tells.
fn choose_again_by_shrinkage(
    chooser: &PartitionChooser,
    maker: &mut TaskMaker,
    partitions: &mut [PartitionPlan],
) -> Result<()> {
    let Some(sample) = task_of_tiny_files(maker, partitions) else { return Ok(()) };
    let Some(shrinkage) = forecast::shrinkage(chooser.rewriter, &sample)? else { return Ok(()) };
    for partition in partitions {
        for (candidate, file) in partition.candidates.iter_mut().zip(&partition.files) {
            if forecast::is_tiny(file) {
                candidate.weight = (candidate.weight as f64 * shrinkage).ceil() as u64;
            }
        }
        chooser.choose(partition)?;
    }
    Ok(())
}

fn task_of_tiny_files(maker: &mut TaskMaker, partitions: &[PartitionPlan]) -> Option<Task> {
    for partition in partitions.iter().filter(|partition| partition.plan.groups.len() > 1 && !partition.is_misplaced())
    {
        for group in partition.plan.groups.iter().filter(|group| !group.reorganizes) {
            let inputs = || group.files.iter().map(|&file| &partition.files[file]);
            if inputs().all(forecast::is_tiny) {
                let coverage = Coverage::of(&partition.candidates);
                return Some(maker.task(partition, &coverage, group, inputs().cloned().collect()));
            }
        }
    }
    None
}

/// Applies the call's options and limits to the policy's groups. It says whether another round must follow.
fn fit_to_the_call(partition: &mut PartitionPlan, planning: &Planning, is_ordered: bool, room: &mut u64) -> bool {
    limits::keep_within(partition, room);
    if is_ordered {
        if planning.most_files.is_some() {
            // They could add an output that has not been counted.
            partition.plan.spare.clear();
        }
        join_into_runs(&partition.candidates, &mut partition.plan, limits::bytes_of_a_step(planning));
    }
    // What reorganizing achieves is only forecast, so it is measured again.
    partition.plan.groups.iter().any(|group| group.reorganizes)
}

fn note_what_may_follow(whole: &mut TablePlan, partition: &PartitionPlan, policy: &dyn Policy, now: Timestamp) {
    let PartitionPlan { candidates, plan, .. } = partition;
    let small_left = plan.left.iter().filter(|&&(file, _)| policy.may_merge(candidates[file].size)).count();
    if !plan.groups.is_empty() && plan.groups.len() + small_left > 1 {
        whole.may_leave_work = true;
    }
    let may_be_waiting = small_left > 1 || (policy.layout().is_some() && plan.left.len() > 1);
    if may_be_waiting && let Some(time) = Ingestion::of(candidates, now).next_change(now) {
        whole.look_again = Some(whole.look_again.map_or(time, |earlier| earlier.min(time)));
    }
}

fn note_unreadable(whole: &mut TablePlan, table: &Table, partition: &PartitionPlan) {
    for (&position, error) in &partition.unreadable {
        let file = &partition.files[position];
        let failed = Outcome::new(table, &partition.partition, Status::Failed, error);
        whole.left.push(Outcome { bad_file: Some(error.clone().about_file(&file.stored.path)), ..failed });
        whole.unreadable.push(file.id);
    }
}

fn explain_left(table: &Table, partition: &PartitionPlan, overlap: Option<Overlap>) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    for (position, reason) in &partition.plan.left {
        let file = &partition.files[*position];
        if partition.unreadable.contains_key(position) || file.inlined.is_some() {
            continue;
        }
        outcomes.push(Outcome { overlap, ..Outcome::of_file_left_alone(table, &partition.partition, file, reason) });
    }
    outcomes
}
