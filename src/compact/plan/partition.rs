//! One partition on its way to a plan.

use std::collections::BTreeMap;

use super::candidates;
use super::keys::Keys;
use super::{ranges, time_zones};
use crate::catalog::{FileBounds, Listing};
use crate::model::{Candidate, DataFile, Error, FieldId, Partition, Plan, Run, SchemaHistory, SnapshotId};
use crate::policy::layout::Layout;

const NEWER_PARTITION_COLUMN: &str =
    "the table is partitioned by a column that was added or widened after this file was written";
/// DuckLake looks a value's bucket up by the spec of the snapshot that is read, whichever spec a file has.
const OLDER_BUCKETS: &str =
    "a retained snapshot finds its rows by their older bucket, and would miss them in any other partition";

pub struct PartitionPlan {
    pub partition: Partition,
    pub files: Vec<DataFile>,
    /// One for each file.
    pub candidates: Vec<Candidate>,
    /// For each file, the earliest snapshot whose schema a merge of it may have.
    pub schemas: Vec<SnapshotId>,
    /// By the file's position.
    pub unreadable: BTreeMap<usize, Error>,
    /// The field of each of the candidates' ranges. `None` for an expression.
    pub key_fields: Vec<Option<FieldId>>,
    pub plan: Plan,
}

impl PartitionPlan {
    /// `bounds` has those of `Keys::fields`.
    pub fn new(listing: &Listing, bounds: &FileBounds, partition: Partition, files: Vec<DataFile>) -> Self {
        let describe = |file| {
            let mut candidate = candidates::describe(listing, file);
            time_zones::note_uncast_fields(listing, bounds, file, &mut candidate);
            candidate
        };
        Self {
            partition,
            candidates: files.iter().map(describe).collect(),
            schemas: files.iter().map(|file| file.begin).collect(),
            files,
            unreadable: BTreeMap::new(),
            key_fields: Vec::new(),
            plan: Plan::default(),
        }
    }

    pub fn add_ranges(&mut self, listing: &Listing, keys: &Keys, bounds: &FileBounds) {
        for on_key in ranges::measure(listing, keys, bounds, &self.files) {
            self.key_fields.push(on_key.field);
            for (candidate, range) in self.candidates.iter_mut().zip(on_key.ranges) {
                candidate.ranges.push(range);
            }
        }
    }

    pub fn add_runs(&mut self, listing: &Listing, keys: &Keys, layout: &Layout) {
        let checksum = keys.checksum(listing, layout.target);
        for (candidate, file) in self.candidates.iter_mut().zip(&self.files) {
            candidate.run = Run::of_path(&file.stored.path).filter(|run| run.layout == checksum);
        }
    }

    /// Notes that the rows must move to the partitions of today's spec. Their outputs need its columns for that.
    pub fn mark_misplaced(&mut self, listing: &Listing) {
        let keys = listing.definition.partition_spec.iter().flat_map(|spec| &spec.keys);
        let schema = keys.map(|key| listing.history.last_seam_of(key.field)).max().unwrap_or_default();
        for position in 0..self.files.len() {
            self.candidates[position].misplaced = true;
            self.require_schema(&listing.history, position, schema, NEWER_PARTITION_COLUMN);
            let first_read_at = listing.retained.first_from(self.files[position].begin);
            if listing.bucketed_until.is_some_and(|end| end > first_read_at) {
                self.candidates[position].keep_from_merging(OLDER_BUCKETS);
            }
            time_zones::keep_in_place_if_key_is_uncast(listing, &mut self.candidates[position]);
        }
    }

    pub fn is_misplaced(&self) -> bool {
        self.candidates.first().is_some_and(|file| file.misplaced)
    }

    /// A merge of the file must have the schema of this snapshot or a later one. Where that is of another era, the
    /// output could not begin there without changing history, so no merge may take the file.
    pub fn require_schema(
        &mut self,
        history: &SchemaHistory,
        position: usize,
        schema: SnapshotId,
        cause: &'static str,
    ) {
        if schema <= self.schemas[position] {
            return;
        }
        if history.era(schema) == self.candidates[position].era {
            self.schemas[position] = schema;
        } else {
            self.candidates[position].keep_from_merging(cause);
        }
    }
}

/// Whether a partition is of another spec than the table has today.
pub fn is_outdated(listing: &Listing, partition: &Partition) -> bool {
    let todays = listing.definition.partition_spec.as_ref().filter(|spec| !spec.keys.is_empty());
    match todays {
        Some(spec) => partition.spec != Some(spec.id),
        None => !partition.values.is_empty(),
    }
}
