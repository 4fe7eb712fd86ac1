//! Describes a table's files to a policy, with what the DuckLake contract keeps apart.

use std::sync::Arc;

use crate::catalog::Listing;
use crate::model::parallel;
use crate::model::{Candidate, DataFile, Error, Result};
use crate::policy::Policy;
use crate::rewrite::Rewriter;

/// What an output's footer has beyond an input's: the snapshot column, and the magic numbers around it all.
const EXTRA_FOOTER: u64 = 160;

/// A file that no merge may take, whatever the policy thinks.
pub enum Obstacle {
    Unreadable(Error),
    /// With the cause.
    Contract(&'static str),
}

/// See `KeptRows::ambiguous`.
const AMBIGUOUS: &str =
    "it holds two deleted versions of one row, which the change feed tells apart only where they are now";
const REREAD: &str = "it is imported, and may read differently before and after a change of a column's type";

pub fn describe(listing: &Listing, file: &DataFile) -> Candidate {
    let (oldest, stored, deleted) = (listing.oldest(), &file.stored, file.deletes.count().min(file.rows));

    let first_written = listing.time_of(file.begin, stored);
    Candidate {
        size: stored.size,
        weight: stored.size.saturating_sub(stored.footer_size),
        footer: stored.footer_size + EXTRA_FOOTER,
        rows: file.rows,
        deleted,
        first_written,
        last_written: listing.time_of(file.last, stored).max(first_written),
        era: listing.history.era(file.begin),
        row_ids: None,
        pinned: file.deletes.any_since(oldest) && listing.definition.table.writes_deletion_vectors(),
    }
}

/// Pins the files of one partition that no merge may take, and gives the others the row ids that keep them apart.
pub fn find_obstacles(
    rewriter: &Rewriter,
    listing: &Listing,
    policy: &dyn Policy,
    files: &[DataFile],
    candidates: &mut [Candidate],
) -> Result<Vec<(usize, Obstacle)>> {
    let mut obstacles = Vec::new();
    for (position, file) in files.iter().enumerate() {
        let mapping = file.mapping.and_then(|id| listing.definition.mappings.get(&id));
        if mapping.is_some_and(|mapping| listing.history.disagrees_on(file.begin, mapping)) {
            candidates[position].pinned = true;
            obstacles.push((position, Obstacle::Contract(REREAD)));
        }
    }
    obstacles.extend(add_row_ids(rewriter, listing, policy, files, candidates)?);
    Ok(obstacles)
}

/// Reads the row ids of the files of one partition that may hold two versions of a row between them. The older
/// version is a deleted row that history still sees, and the newer is in a file no older than that delete.
fn add_row_ids(
    rewriter: &Rewriter,
    listing: &Listing,
    policy: &dyn Policy,
    files: &[DataFile],
    candidates: &mut [Candidate],
) -> Result<Vec<(usize, Obstacle)>> {
    let mergeable: Vec<_> =
        (0..files.len()).filter(|&n| policy.may_merge(candidates[n].size) && !candidates[n].pinned).collect();
    let in_history = |file: &DataFile| file.deletes.any_since(listing.oldest());
    let first_delete = mergeable
        .iter()
        .map(|&n| &files[n])
        .filter(|file| in_history(file))
        .filter_map(|file| file.deletes.first())
        .min();
    let Some(first_delete) = first_delete.filter(|_| mergeable.len() > 1) else { return Ok(Vec::new()) };
    let suspects: Vec<_> =
        mergeable.into_iter().filter(|&n| in_history(&files[n]) || files[n].last >= first_delete).collect();
    let readers = if suspects.len() < 8 { 1 } else { rewriter.limits().readers(&listing.definition.table.folder) };
    let found = parallel::collect(readers, &suspects, |&n| match rewriter.kept_rows(&files[n], listing.oldest()) {
        Err(Error::Interrupted) => Err(Error::Interrupted),
        kept => Ok(kept),
    })?;
    let mut obstacles = Vec::new();
    for (position, kept) in suspects.into_iter().zip(found) {
        match kept {
            Ok(kept) if !kept.ambiguous => candidates[position].row_ids = Some(Arc::new(kept.ids)),
            obstacle => {
                candidates[position].pinned = true;
                obstacles
                    .push((position, obstacle.map_or_else(Obstacle::Unreadable, |_| Obstacle::Contract(AMBIGUOUS))));
            }
        }
    }
    Ok(obstacles)
}
