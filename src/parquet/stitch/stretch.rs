//! Cuts a chunk into the parts that are copied or decoded as a whole.

use std::mem;
use std::ops::Range;

use super::allowed::Allowed;
use crate::model::Result;
use crate::parquet::chunks::Chunk;
use crate::parquet::decoded::OpenChunk;
use crate::parquet::encoding::rle::{self, RleRun, Runs};
use crate::parquet::encoding::{LevelCounts, Levels};
use crate::parquet::pages::{Codecs, Page};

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

    /// Appends its levels. Pages of indices must name each value of the dictionary once, in its order, or it gives
    /// `None`. A page of values is validated if `allowed` asks for that.
    pub fn read_levels(
        &self,
        source: OpenChunk,
        allowed: Allowed,
        levels: &mut Levels,
        codecs: &mut Codecs,
    ) -> Result<Option<LevelCounts>> {
        let OpenChunk { chunk, rows } = source;
        let mut buffer = mem::take(&mut codecs.spare);
        let mut total = LevelCounts::default();
        let mut is_in_order = true;
        for page in self.pages {
            if !page.has_indices() {
                let encoded = if allowed.needs_validating(page) {
                    page.validate(rows.leaf, chunk.codec, codecs, &mut buffer)?.0
                } else {
                    page.levels(rows.leaf, chunk.codec, codecs, &mut buffer)?
                };
                total.add(levels.push_page(encoded, rows.leaf, rows.levels)?);
            } else if is_in_order {
                let parts = page.unpack(rows.leaf, chunk.codec, codecs, &mut buffer)?;
                let tally = levels.push_page(parts.levels, rows.leaf, rows.levels)?;
                is_in_order = counts_up(parts.indices(tally.values), total.values as u32)?;
                total.add(tally);
            }
        }
        codecs.spare = buffer;
        if self.pages[0].has_indices() {
            is_in_order &= chunk.dictionary().is_some_and(|dictionary| dictionary.entries == total.values);
        }
        Ok(if is_in_order { Some(total) } else { None })
    }
}

fn counts_up(indices: Runs, first: u32) -> Result<bool> {
    let mut next = first;
    let mut holds = true;
    rle::read(indices, |run| {
        match run {
            RleRun::Same { value, count } => {
                holds &= count == 0 || (count == 1 && value == next);
                next = next.wrapping_add(count as u32);
            }
            RleRun::Mixed(indices) => {
                for &index in &*indices {
                    holds &= index == next;
                    next = next.wrapping_add(1);
                }
            }
        }
        Ok(())
    })?;
    Ok(holds)
}
