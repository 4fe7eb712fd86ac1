//! Cuts a chunk into the parts that are copied or decoded as a whole.

use std::ops::Range;

use crate::parquet::chunks::Chunk;
use crate::parquet::pages::Page;

/// One page of values, or pages of indices that follow each other.
pub struct Stretch<'a> {
    pub pages: &'a [Page],
    /// Counted from the start of the chunk. In a flat column these are its rows.
    pub entries: Range<u64>,
}

impl<'a> Stretch<'a> {
    pub fn all_of(chunk: &'a Chunk) -> Vec<Self> {
        let mut stretches = Vec::new();
        let mut start = 0;
        for pages in chunk.data_pages().chunk_by(|a, b| a.has_indices() && b.has_indices()) {
            let end = start + pages.iter().map(|page| page.entries as u64).sum::<u64>();
            stretches.push(Self { pages, entries: start..end });
            start = end;
        }
        stretches
    }

    /// The parts of these ascending ranges that lie in the stretch.
    pub fn clip(&self, wanted: &[Range<u64>]) -> Vec<Range<u64>> {
        let Range { start, end } = self.entries;
        let first = wanted.partition_point(|range| range.end <= start);
        let within = wanted[first..].iter().take_while(|range| range.start < end);
        within.map(|range| range.start.max(start)..range.end.min(end)).collect()
    }
}
