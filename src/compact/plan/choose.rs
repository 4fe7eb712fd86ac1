//! Asks a policy about a partition, and examines the files that it would merge until it has chosen no other.

use super::obstacles::{Examiner, LATER_SCHEMA};
use super::partition::PartitionPlan;
use super::time_zones;
use crate::catalog::Listing;
use crate::model::{Candidate, Error, Kind, Plan, Result, Timestamp};
use crate::policy::{Policy, plan_without};
use crate::rewrite::Rewriter;

pub struct PartitionChooser<'a> {
    pub rewriter: &'a Rewriter,
    pub listing: &'a Listing,
    pub policy: &'a dyn Policy,
    pub now: Timestamp,
    pub minor_only: bool,
    /// Whether to examine small files even where nothing is due, so that their reasons are the true ones.
    pub explain: bool,
    pub later_schemas: &'a [Error],
}

impl PartitionChooser<'_> {
    /// Sets the partition's plan. Every file of its minor groups has then been examined.
    ///
    /// Obstacles only keep files apart. So where the policy wants nothing without them, no file needs to be read.
    pub fn choose(&self, partition: &mut PartitionPlan) -> Result<()> {
        let mut examiner = Examiner::new(self.rewriter, self.listing, self.later_schemas, partition.files.len());
        partition.plan = self.ask(partition, &partition.candidates);
        let mut to_examine = self.wanted_if_schemas_are_later(&examiner, partition);
        loop {
            to_examine.extend(self.files_that_may_merge(partition));
            if !examiner.examine(partition, &to_examine)? {
                return Ok(());
            }
            to_examine.clear();
            partition.plan = self.ask(partition, &partition.candidates);
        }
    }

    /// `files` describe those of the partition.
    fn ask(&self, partition: &PartitionPlan, files: &[Candidate]) -> Plan {
        let Some(pin) = &self.listing.slowest_reader else { return self.ask_policy(files) };
        let is_unread = |position: usize| partition.files[position].last > pin.snapshot;
        let mut plan = plan_without(files, is_unread, |files| self.ask_policy(files));
        let reason = format!("its rows must wait: {}", pin.why_it_holds_rows());
        plan.leave((0..files.len()).filter(|&position| is_unread(position)), reason);
        plan
    }

    fn ask_policy(&self, files: &[Candidate]) -> Plan {
        time_zones::plan_apart(files, |alike| {
            if self.minor_only { self.policy.plan_minor(alike, self.now) } else { self.policy.plan(alike, self.now) }
        })
    }

    fn files_that_may_merge(&self, partition: &PartitionPlan) -> Vec<usize> {
        let mut positions = Vec::new();
        for group in partition.plan.groups.iter().filter(|group| group.kind == Kind::Minor) {
            positions.extend(&group.files);
        }
        if self.explain || !partition.plan.groups.is_empty() {
            positions.extend(&partition.plan.spare);
            let is_small = |&position: &usize| self.policy.may_merge(partition.candidates[position].size);
            let small: Vec<usize> = (0..partition.files.len()).filter(is_small).collect();
            if small.len() > 1 {
                positions.extend(small);
            }
        }
        positions
    }

    /// The one exception: a major compaction may be asked for to join just the files that no merge may take.
    fn wanted_if_schemas_are_later(&self, examiner: &Examiner, partition: &PartitionPlan) -> Vec<usize> {
        let is_suspect = |position: usize| examiner.may_hold_later_schema(&partition.files[position]);
        if !(0..partition.files.len()).any(is_suspect) {
            return Vec::new();
        }
        let mut at_worst = partition.candidates.clone();
        for (position, candidate) in at_worst.iter_mut().enumerate() {
            if is_suspect(position) {
                candidate.keep_from_merging(LATER_SCHEMA);
            }
        }
        self.ask(partition, &at_worst).files_in_groups().filter(|&position| is_suspect(position)).collect()
    }
}
