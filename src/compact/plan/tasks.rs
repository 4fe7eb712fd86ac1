//! Makes a task of a group: its history, its columns and its arrangement.

use std::collections::BTreeMap;
use std::sync::Arc;

use roaring::RoaringTreemap;

use super::keys::Keys;
use super::limits;
use super::partition::PartitionPlan;
use super::time_zones;
use crate::catalog::Listing;
use crate::model::{
    Arrangement, ClusterKey, Column, DataFile, Group, History, Kind, Overlap, Run, SnapshotId, Task, Timestamp,
};
use crate::policy::layout::{Coverage, OverlapSet, steps_after};
use crate::policy::worth;

pub struct TaskMaker<'a> {
    listing: &'a Listing,
    keys: &'a Keys,
    now: Timestamp,
    /// By schema change, since thousands of tasks may share one.
    schemas: BTreeMap<SnapshotId, Arc<Vec<Column>>>,
}

impl<'a> TaskMaker<'a> {
    pub fn new(listing: &'a Listing, keys: &'a Keys, now: Timestamp) -> Self {
        Self { listing, keys, now, schemas: BTreeMap::new() }
    }

    /// `inputs` are the group's files.
    pub fn task(
        &mut self,
        partition: &PartitionPlan,
        coverage: &Coverage,
        group: &Group,
        inputs: Vec<DataFile>,
    ) -> Task {
        let history = self.history(partition, group, &inputs);
        let mut columns = self.columns(history);
        let uncast = &partition.candidates[group.files[0]].uncast;
        if !uncast.is_empty() {
            time_zones::leave_uncast(Arc::make_mut(&mut columns).as_mut_slice(), uncast);
        }
        Task {
            history,
            arrangement: self.arrangement(partition, coverage, group, &columns),
            run: self.run(partition, group, &inputs),
            overlap: None,
            is_flush: false,
            expired_rows: RoaringTreemap::new(),
            definition: Arc::clone(&self.listing.definition),
            partition: partition.partition.clone(),
            inputs,
            columns,
            target: group.target,
            forecast: limits::bytes_of(&partition.candidates, group),
            value: worth::value(&partition.candidates, group, self.now),
            reason: group.reason.clone(),
        }
    }

    fn history(&self, partition: &PartitionPlan, group: &Group, inputs: &[DataFile]) -> History {
        if group.kind == Kind::Major {
            return History::BegunAnew;
        }
        let first = inputs.iter().map(|input| input.begin).min().unwrap_or_default();
        let latest_schema = group.files.iter().map(|&file| partition.schemas[file]).max().unwrap_or_default();
        let any_imported = inputs.iter().any(|input| input.mapping.is_some());
        let begin = self.listing.history.merged_begin(first, latest_schema, any_imported);
        History::Kept { begin, drop_before: self.listing.oldest() }
    }

    fn columns(&mut self, history: History) -> Arc<Vec<Column>> {
        let snapshot = match history {
            History::Kept { begin, .. } => begin,
            _ => SnapshotId(i64::MAX),
        };
        let schemas = &self.listing.history;
        let columns =
            self.schemas.entry(schemas.last_change(snapshot)).or_insert_with(|| Arc::new(schemas.at(snapshot)));
        Arc::clone(columns)
    }

    fn arrangement(
        &self,
        partition: &PartitionPlan,
        coverage: &Coverage,
        group: &Group,
        columns: &[Column],
    ) -> Arrangement {
        if partition.is_misplaced() {
            return Arrangement::Route;
        }
        // A single output has the same bounds in any order, so a plain merge keeps its cheaper way.
        let has_one_output = worth::cost(&partition.candidates, group) <= group.target;
        if !self.keys.are_alike || (has_one_output && !group.reorganizes) {
            return Arrangement::TableOrder;
        }
        let set = OverlapSet::of(&partition.candidates, coverage, &group.files, group.target);
        let mut keys = Vec::new();
        for (key, field) in partition.key_fields.iter().enumerate() {
            // Files that are older than a key's column have nothing to be ordered by there.
            if let Some(field) = *field
                && columns.iter().any(|column| column.id == field)
            {
                keys.push(ClusterKey { field, extent: set.extent(key).clamp(f64::EPSILON, 1.0) });
            }
        }
        if keys.is_empty() { Arrangement::TableOrder } else { Arrangement::Cluster(keys) }
    }

    fn run(&self, partition: &PartitionPlan, group: &Group, inputs: &[DataFile]) -> Option<Run> {
        let is_routed = partition.is_misplaced();
        if !group.reorganizes && !is_routed {
            return None;
        }
        // Routed rows follow the table's sort keys, but are not yet clustered.
        let keys = if is_routed && self.keys.are_alike { &Keys::default() } else { self.keys };
        Some(Run {
            first_input: inputs.first()?.id,
            layout: keys.checksum(self.listing, group.target),
            steps: steps_after(&partition.candidates, &group.files),
        })
    }
}

/// The partition's overlap now, and once all its groups are rewritten.
pub fn overlap_of(partition: &PartitionPlan, coverage: &Coverage) -> Option<Overlap> {
    // Rows that move to other partitions leave nothing here to measure.
    if partition.is_misplaced() {
        return None;
    }
    let now = coverage.overlap()?;
    let mut avoidable = coverage.avoidable_overlap_by_key();
    for group in &partition.plan.groups {
        OverlapSet::of(&partition.candidates, coverage, &group.files, group.target).apply_to(&mut avoidable);
    }
    Some(Overlap { now, after: coverage.overlap_after(&avoidable)? })
}
