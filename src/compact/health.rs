//! The state of each partition of a table, and what its policy finds due there.

use std::collections::BTreeMap;

use super::{Compactor, candidates};
use crate::model::size::{KB, MB};
use crate::model::{Candidate, Kind, Partition, Plan, Reason, Result, Table, Timestamp};
use crate::policy::{Ingestion, Policy, worth};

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
    pub reason: Reason,
}

impl Compactor {
    /// A table without files has one entry, with nothing in it.
    pub fn health(&self, table: &Table, policy: &dyn Policy) -> Result<Vec<Health>> {
        let (listing, now) = (self.catalog.list(table, self.cancel())?, Timestamp::now());
        if listing.partitions.is_empty() {
            return Ok(vec![Health::of(Partition::default(), &[], policy, now)]);
        }
        let mut partitions = Vec::with_capacity(listing.partitions.len());
        for listed in &listing.partitions {
            let mut files: Vec<_> = listed.files.iter().map(|file| candidates::describe(&listing, file)).collect();
            candidates::find_obstacles(&self.rewriter, &listing, policy, &listed.files, &mut files)?;
            partitions.push(Health::of(listed.partition.clone(), &files, policy, now));
        }
        Ok(partitions)
    }
}

impl Health {
    fn of(partition: Partition, files: &[Candidate], policy: &dyn Policy, now: Timestamp) -> Self {
        let sum = |of: fn(&Candidate) -> u64| files.iter().map(of).sum::<u64>();
        let mut histogram = vec![Tally::default(); SIZE_CLASSES.len()];
        for file in files {
            let class = &mut histogram[SIZE_CLASSES.partition_point(|&least| least <= file.size) - 1];
            class.files += 1;
            class.bytes += file.size;
        }
        let plan = policy.plan(files, now);
        let foremost = plan.groups.iter().max_by_key(|group| (group.kind, group.files.len()));
        Self {
            partition,
            all: Tally { files: files.len() as u64, bytes: sum(|file| file.size) },
            small_files: files.iter().filter(|file| policy.may_merge(file.size)).count() as u64,
            histogram,
            deleted_share: sum(|file| file.deleted) as f64 / sum(|file| file.rows).max(1) as f64,
            bytes_per_second: Ingestion::of(files, now).bytes_per_second,
            last_write: files.iter().map(|file| file.last_written).max(),
            due: foremost.map(|group| group.kind),
            work: Tally {
                files: plan.groups.iter().map(|group| group.files.len() as u64).sum(),
                bytes: plan.groups.iter().map(|group| worth::cost(files, group)).sum(),
            },
            reason: foremost.map_or_else(|| why_nothing_is_due(files, policy, &plan), |group| group.reason.clone()),
        }
    }
}

/// The commonest reason for leaving a small file alone, or any file if none is small.
fn why_nothing_is_due(files: &[Candidate], policy: &dyn Policy, plan: &Plan) -> Reason {
    let mut counts = BTreeMap::<_, u64>::new();
    for (file, reason) in &plan.left {
        *counts.entry((policy.may_merge(files[*file].size), reason)).or_default() += 1;
    }
    match counts.into_iter().max_by_key(|&((small, _), count)| (small, count)) {
        Some(((_, reason), count)) => format!("{count} file(s) are left alone, each because {reason}").into(),
        None => "the table has no data files".into(),
    }
}
