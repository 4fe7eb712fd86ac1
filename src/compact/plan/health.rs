//! The state of each partition of a table, and what its policy finds due there.

use std::collections::BTreeMap;

use super::choose::PartitionChooser;
use super::keys::Keys;
use super::partition::{PartitionPlan, is_outdated};
use crate::catalog::{FileBounds, Listing, PartitionFiles};
use crate::model::size::{KB, MB};
use crate::model::{Candidate, Kind, Partition, Reason, Result, Timestamp};
use crate::policy::layout::Coverage;
use crate::policy::{Ingestion, Policy, worth};
use crate::rewrite::Rewriter;

/// The least size of each class of the histogram. From 1 MB on they are those of the default tiers.
pub const SIZE_CLASSES: [u64; 6] = [0, 100 * KB, MB, 10 * MB, 50 * MB, 200 * MB];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub files: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Health {
    pub partition: Partition,
    pub all: Tally,
    /// The files that are small enough for the policy to merge.
    pub small_files: u64,
    /// One for each of `SIZE_CLASSES`.
    pub histogram: Vec<Tally>,
    pub deleted_share: f64,
    pub bytes_per_second: f64,
    pub last_write: Option<Timestamp>,
    /// A major compaction, where both kinds are due.
    pub due: Option<Kind>,
    /// The files that are due, and the bytes that they are expected to become.
    pub work: Tally,
    /// The files that are expected to take the place of those that are due.
    pub files_after: u64,
    pub reason: Reason,
    /// `None` where the table has no keys, or the catalog no bounds on them.
    pub overlap: Option<f64>,
}

/// One entry for each partition. A table without files has one, with nothing in it.
pub fn health_of(
    rewriter: &Rewriter,
    mut listing: Listing,
    policy: &dyn Policy,
    keys: &Keys,
    bounds: &FileBounds,
    now: Timestamp,
) -> Result<Vec<Health>> {
    let mut listed = std::mem::take(&mut listing.partitions);
    if listed.is_empty() {
        listed.push(PartitionFiles { partition: Partition::default(), files: Vec::new() });
    }
    let listing = &listing;
    let chooser =
        PartitionChooser { rewriter, listing, policy, now, minor_only: false, explain: true, later_schemas: &[] };
    let mut healths = Vec::with_capacity(listed.len());
    for PartitionFiles { partition, files } in listed {
        let mut partition = PartitionPlan::new(listing, bounds, partition, files);
        partition.add_ranges(listing, keys, bounds);
        if let Some(layout) = policy.layout() {
            partition.add_runs(listing, keys, layout);
            if is_outdated(listing, &partition.partition) {
                partition.mark_misplaced(listing);
            }
        }
        chooser.choose(&mut partition)?;
        let mut health = Health::of(&partition, policy, now);
        if let Some(pin) = &listing.slowest_reader {
            let unread = partition.files.iter().filter(|file| file.last > pin.snapshot).count();
            let why = pin.why_it_holds_rows();
            if unread > 0 && !health.reason.contains(&why) {
                health.reason = format!("{}; the rows of {unread} file(s) must wait: {why}", health.reason).into();
            }
        }
        healths.push(health);
    }
    Ok(healths)
}

impl Health {
    fn of(partition: &PartitionPlan, policy: &dyn Policy, now: Timestamp) -> Self {
        let files = &partition.candidates;
        let groups = &partition.plan.groups;
        let rows: u64 = files.iter().map(|file| file.rows).sum();
        let deleted: u64 = files.iter().map(|file| file.deleted).sum();
        let foremost = groups.iter().max_by_key(|group| (group.kind, group.files.len()));
        Self {
            partition: partition.partition.clone(),
            all: Tally { files: files.len() as u64, bytes: files.iter().map(|file| file.size).sum() },
            small_files: files.iter().filter(|file| policy.may_merge(file.size)).count() as u64,
            histogram: histogram(files),
            deleted_share: deleted as f64 / rows.max(1) as f64,
            bytes_per_second: Ingestion::of(files, now).bytes_per_second,
            last_write: files.iter().map(|file| file.last_written).max(),
            due: foremost.map(|group| group.kind),
            work: Tally {
                files: partition.plan.files_in_groups().count() as u64,
                bytes: groups.iter().map(|group| worth::cost(files, group)).sum(),
            },
            files_after: groups.iter().map(|group| worth::cost(files, group).div_ceil(group.target.max(1))).sum(),
            reason: foremost.map_or_else(|| why_nothing_is_due(partition, policy), |group| group.reason.clone()),
            overlap: Coverage::of(files).overlap(),
        }
    }
}

fn histogram(files: &[Candidate]) -> Vec<Tally> {
    let mut histogram = vec![Tally::default(); SIZE_CLASSES.len()];
    for file in files {
        let class = SIZE_CLASSES.partition_point(|&least| least <= file.size) - 1;
        histogram[class].files += 1;
        histogram[class].bytes += file.size;
    }
    histogram
}

/// A file that cannot be read, else the commonest reason for leaving a small file alone, or any if none is small.
fn why_nothing_is_due(partition: &PartitionPlan, policy: &dyn Policy) -> Reason {
    if let Some(error) = partition.unreadable.values().next() {
        return error.to_string().into();
    }
    let is_small = |file: usize| policy.may_merge(partition.candidates[file].size);
    let any_is_small = partition.plan.left.iter().any(|&(file, _)| is_small(file));
    let mut counts = BTreeMap::<&Reason, u64>::new();
    for (file, reason) in &partition.plan.left {
        if is_small(*file) || !any_is_small {
            *counts.entry(reason).or_default() += 1;
        }
    }
    match counts.into_iter().max_by_key(|&(_, count)| count) {
        Some((reason, count)) => format!("{count} file(s) are left alone, each because {reason}").into(),
        None => "the table has no data files".into(),
    }
}
