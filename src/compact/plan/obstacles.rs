//! Reads from the files what the catalog does not tell, and what keeps a merge from taking them: a schema later than
//! a file's first snapshot, and row ids that two files share.

use std::sync::Arc;

use super::partition::PartitionPlan;
use crate::catalog::Listing;
use crate::model::{DataFile, Error, Result, parallel};
use crate::rewrite::Rewriter;

/// Fewer files are not worth starting threads for.
const FEWEST_TO_READ_IN_PARALLEL: usize = 8;

/// See `KeptRows::ambiguous`.
const TWO_DELETED_VERSIONS: &str =
    "it holds two deleted versions of one row, which the change feed tells apart only where they are now";
pub const LATER_SCHEMA: &str = "it holds a column that was added or widened after its first rows were written, \
                                and history still sees the older schema";
const UNREADABLE: &str = "it cannot be read";

/// Examines files of one partition, each at most once.
pub struct Examiner<'a> {
    rewriter: &'a Rewriter,
    listing: &'a Listing,
    later_schemas: &'a [Error],
    examined: Vec<bool>,
}

impl<'a> Examiner<'a> {
    pub fn new(rewriter: &'a Rewriter, listing: &'a Listing, later_schemas: &'a [Error], files: usize) -> Self {
        Self { rewriter, listing, later_schemas, examined: vec![false; files] }
    }

    /// Whether only a file's footer can tell which schema it has.
    ///
    /// DuckLake's own merge may write with the newest schema, and begin its output at the oldest input's snapshot.
    /// Any other file that holds a later field makes its task fail, and is then named in `later_schemas`.
    pub fn may_hold_later_schema(&self, file: &DataFile) -> bool {
        let names_it = |error: &Error| matches!(error, Error::LaterSchema { path, .. } if *path == file.stored.path);
        let may_be_merged = file.last > file.begin || self.later_schemas.iter().any(names_it);
        may_be_merged && self.listing.history.has_seam_after(file.begin)
    }

    /// Says whether it has found anything that the policy must know.
    pub fn examine(&mut self, partition: &mut PartitionPlan, positions: &[usize]) -> Result<bool> {
        let mut new = Vec::new();
        for &position in positions {
            if !self.examined[position] {
                self.examined[position] = true;
                new.push(position);
            }
        }
        if new.is_empty() {
            return Ok(false);
        }
        let found_schemas = self.read_schemas(partition, new)?;
        let found_row_ids = self.read_row_ids(partition)?;
        Ok(found_schemas || found_row_ids)
    }

    fn read_schemas(&self, partition: &mut PartitionPlan, mut suspects: Vec<usize>) -> Result<bool> {
        suspects.retain(|&position| self.may_hold_later_schema(&partition.files[position]));
        let history = &self.listing.history;
        let read = |file: &DataFile| self.rewriter.fields_held(&self.listing.definition, file);
        let all_held = self.read_each(&partition.files, &suspects, read)?;
        for (&position, held) in suspects.iter().zip(all_held) {
            match held {
                Ok(held) => {
                    let schema = history.first_to_have(&held, partition.files[position].begin);
                    partition.require_schema(history, position, schema, LATER_SCHEMA);
                }
                Err(error) => set_aside(partition, position, error),
            }
        }
        Ok(!suspects.is_empty())
    }

    /// Reads the row ids of the files that may hold two versions of a row between them. The older version is a
    /// deleted row that history still sees, and the newer is in a file no older than that delete.
    fn read_row_ids(&self, partition: &mut PartitionPlan) -> Result<bool> {
        let oldest = self.listing.oldest();
        let files = &partition.files;
        let has_seen_deletes = |position: usize| files[position].has_seen_deletes(oldest);
        let mut suspects: Vec<usize> = (0..files.len())
            .filter(|&position| self.examined[position] && !partition.candidates[position].unmergeable)
            .collect();
        let with_deletes = suspects.iter().filter(|&&position| has_seen_deletes(position));
        let Some(first_delete) = with_deletes.filter_map(|&position| files[position].deletes.first()).min() else {
            return Ok(false);
        };
        suspects.retain(|&position| has_seen_deletes(position) || files[position].last >= first_delete);
        suspects.retain(|&position| partition.candidates[position].row_ids.is_none());

        let all_kept =
            self.read_each(files, &suspects, |file| self.rewriter.kept_rows(file, file.first_seen(oldest)))?;
        for (&position, kept) in suspects.iter().zip(all_kept) {
            match kept {
                Ok(kept) if kept.ambiguous => partition.candidates[position].keep_from_merging(TWO_DELETED_VERSIONS),
                Ok(kept) => partition.candidates[position].row_ids = Some(Arc::new(kept.ids)),
                Err(error) => set_aside(partition, position, error),
            }
        }
        Ok(!suspects.is_empty())
    }

    /// One file's error is only that file's result, but an interrupt ends all.
    fn read_each<T: Send>(
        &self,
        files: &[DataFile],
        positions: &[usize],
        read: impl Fn(&DataFile) -> Result<T> + Sync,
    ) -> Result<Vec<Result<T>>> {
        let mut readers = 1;
        if positions.len() >= FEWEST_TO_READ_IN_PARALLEL {
            readers = self.rewriter.limits().readers(&self.listing.definition.table.folder);
        }
        parallel::collect(readers, positions, |&position| match read(&files[position]) {
            Err(Error::Interrupted) => Err(Error::Interrupted),
            result => Ok(result),
        })
    }
}

/// No group takes the file, so that it holds back no other.
fn set_aside(partition: &mut PartitionPlan, position: usize, error: Error) {
    let candidate = &mut partition.candidates[position];
    candidate.keep_from_merging(UNREADABLE);
    candidate.hidden = true;
    partition.unreadable.insert(position, error);
}
