//! Describes a file to a policy, as far as the catalog tells.

use crate::catalog::Listing;
use crate::model::{Candidate, DataFile};

/// What an output's footer has beyond an input's: the snapshot column, and the magic numbers around it all.
const EXTRA_FOOTER: u64 = 160;

const DELETION_VECTORS: &str =
    "the table writes deletion vectors, which cannot keep the history of this file's deletes";
const READ_DIFFERENTLY: &str = "it is imported, and may read differently before and after a change of a column's type";

pub fn describe(listing: &Listing, file: &DataFile) -> Candidate {
    let stored = &file.stored;
    let first_written = listing.time_of(file.begin, stored);
    let mut candidate = Candidate {
        size: stored.size,
        weight: stored.size.saturating_sub(stored.footer_size),
        footer: stored.footer_size + EXTRA_FOOTER,
        rows: file.rows,
        deleted: file.deletes.count().min(file.rows),
        has_dropped_column: listing.history.has_dropped_field(file.begin, file.last),
        first_written,
        last_written: listing.time_of(file.last, stored).max(first_written),
        era: listing.history.era(file.begin),
        ..Candidate::default()
    };
    if listing.next_delete_loses_history() && file.has_seen_deletes(listing.oldest()) {
        candidate.keep_from_merging(DELETION_VECTORS);
    }
    let mapping = file.mapping.and_then(|id| listing.definition.mappings.get(&id));
    if mapping.is_some_and(|mapping| listing.history.disagrees_on(file.begin, mapping)) {
        candidate.keep_from_merging(READ_DIFFERENTLY);
    }
    candidate
}
