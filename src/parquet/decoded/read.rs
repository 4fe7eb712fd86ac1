//! Decodes the wanted rows of a chunk.

use std::mem;
use std::ops::Range;

use super::column::Decoded;
use crate::model::Result;
use crate::parquet::chunks::{Chunk, Rows};
use crate::parquet::cursor::damaged;
use crate::parquet::encoding::{LevelCounts, count_level, rle};
use crate::parquet::pages::{Codecs, INDEX, Page};

/// A place in a column.
#[derive(Clone, Copy)]
struct Mark {
    entry: usize,
    value: usize,
}

/// A chunk that is being read.
#[derive(Clone, Copy)]
pub struct OpenChunk<'a> {
    pub chunk: &'a Chunk,
    pub rows: &'a Rows<'a>,
}

impl OpenChunk<'_> {
    /// Must come before any of its pages is decoded.
    pub fn check_counts(&self) -> Result<()> {
        if !self.rows.leaf.is_repeated() && self.chunk.entries() as u64 != self.rows.count {
            return Err(damaged("a column's count of rows"));
        }
        if self.chunk.dictionary().is_none() && self.chunk.pages.iter().any(Page::has_indices) {
            return Err(damaged(INDEX));
        }
        self.chunk.check_expansion()
    }
}

impl Decoded {
    /// Appends the wanted rows, and validates the pages that hold them. After an error, the column must be started
    /// again.
    pub fn push_chunk(&mut self, chunk: &Chunk, rows: &Rows, codecs: &mut Codecs) -> Result<()> {
        let source = OpenChunk { chunk, rows };
        source.check_counts()?;
        if !rows.leaf.is_repeated() {
            return self.push_flat_rows(source, chunk.data_pages(), 0, rows.wanted, codecs);
        }
        let start = self.end();
        let rows_before = self.rows;
        self.push_pages(source, chunk.data_pages(), codecs)?.expect_rows(rows.count)?;
        if !rows.are_all_wanted() {
            self.keep(start, 0, rows.wanted);
            self.rows = rows_before + rows.wanted_count() as usize;
        }
        Ok(())
    }

    /// Appends the wanted rows from pages of a flat column that begin at `first_row`, and hold all of those rows.
    pub(in crate::parquet) fn push_flat_rows(
        &mut self,
        source: OpenChunk,
        mut pages: &[Page],
        mut first_row: u64,
        wanted: &[Range<u64>],
        codecs: &mut Codecs,
    ) -> Result<()> {
        let (Some(first), Some(last)) = (wanted.first(), wanted.last()) else { return Ok(()) };
        while let [page, later @ ..] = pages
            && first_row + page.entries as u64 <= first.start
        {
            first_row += page.entries as u64;
            pages = later;
        }
        let mut needed = 0;
        let mut end_row = first_row;
        while needed < pages.len() && end_row < last.end {
            end_row += pages[needed].entries as u64;
            needed += 1;
        }
        let start = self.end();
        self.push_pages(source, &pages[..needed], codecs)?;
        let kept: u64 = wanted.iter().map(|range| range.end - range.start).sum();
        if kept < end_row - first_row {
            self.keep(start, first_row, wanted);
            self.rows = self.levels.entries;
        }
        Ok(())
    }

    /// Appends all entries of these data pages.
    pub(in crate::parquet) fn push_pages(
        &mut self,
        source: OpenChunk,
        pages: &[Page],
        codecs: &mut Codecs,
    ) -> Result<LevelCounts> {
        let OpenChunk { chunk, rows } = source;
        let mut buffer = mem::take(&mut codecs.spare);
        // Where the chunk's dictionary lies in the pool.
        let mut dictionary = 0..0;
        if let Some(page) = chunk.dictionary()
            && pages.iter().any(Page::has_indices)
        {
            self.spell_out_places();
            let first = self.pool.len();
            page.read_dictionary(rows.leaf, chunk.codec, codecs, &mut buffer, &mut self.pool)?;
            dictionary = first as u32..self.pool.len() as u32;
        }
        let mut total = LevelCounts::default();
        for page in pages {
            let parts = page.unpack(rows.leaf, chunk.codec, codecs, &mut buffer)?;
            let tally = self.levels.push_page(parts.levels, rows.leaf, rows.levels)?;
            if page.has_indices() {
                let first = dictionary.start;
                let place = move |index| first + index;
                rle::decode(parts.indices(tally.values), dictionary.len() as u32, INDEX, &mut self.places, place)?;
            } else {
                let first = self.pool.len();
                self.pool.decode(rows.leaf, page.encoding, parts.values, tally.values)?;
                self.place_from(first);
            }
            self.check_size()?;
            total.add(tally);
        }
        codecs.spare = buffer;
        self.rows += total.rows;
        Ok(total)
    }

    fn end(&self) -> Mark {
        Mark { entry: self.levels.entries, value: self.values() }
    }

    /// Closes up what lies after `start`, which is the chunk's row `first_row`, to the wanted rows.
    fn keep(&mut self, start: Mark, first_row: u64, wanted: &[Range<u64>]) {
        let mut row = first_row;
        let mut next = start;
        let mut kept = start;
        let mut kept_values = Vec::with_capacity(wanted.len());
        for range in wanted {
            let from = self.skip_rows(next, (range.start - row) as usize);
            next = self.skip_rows(from, (range.end - range.start) as usize);
            row = range.end;
            for levels in [&mut self.levels.repetition, &mut self.levels.definition] {
                if !levels.is_empty() {
                    levels.copy_within(from.entry..next.entry, kept.entry);
                }
            }
            if self.has_places {
                self.places.copy_within(from.value..next.value, kept.value);
            } else {
                kept_values.push(from.value..next.value);
            }
            kept.entry += next.entry - from.entry;
            kept.value += next.value - from.value;
        }
        self.levels.entries = kept.entry;
        self.levels.repetition.truncate(kept.entry);
        self.levels.definition.truncate(kept.entry);
        if self.has_places {
            self.places.truncate(kept.value);
        } else {
            self.pool.close_up(start.value, &kept_values);
        }
    }

    /// The place that lies so many rows after `from`.
    fn skip_rows(&self, from: Mark, rows: usize) -> Mark {
        let mut entries = rows;
        if self.leaf.is_repeated() {
            let levels = &self.levels.repetition[from.entry..];
            let mut row_starts = (0..levels.len()).filter(|&entry| levels[entry] == 0);
            entries = row_starts.nth(rows).unwrap_or(levels.len());
        }
        let mut values = entries;
        if !self.levels.definition.is_empty() {
            values = count_level(&self.levels.definition[from.entry..][..entries], self.leaf.max_definition);
        }
        Mark { entry: from.entry + entries, value: from.value + values }
    }
}
