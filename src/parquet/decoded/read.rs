//! Decodes the wanted rows of a chunk.

use std::mem;
use std::ops::Range;

use super::column::Decoded;
use crate::model::Result;
use crate::parquet::unpack::{count_level, read_levels};
use crate::parquet::{Chunk, Codec, Codecs, Leaf, Page, damaged, rle};

/// Which rows of a chunk are wanted, and how they are to be read.
pub struct Rows<'a> {
    /// The column as its file has it.
    pub leaf: Leaf,
    /// The output's definition level for each of the file's, where they differ.
    pub levels: Option<&'a [u8]>,
    /// All rows of the chunk.
    pub count: u64,
    /// Ascending, and apart.
    pub wanted: &'a [Range<u64>],
}

/// A place in a column.
#[derive(Clone, Copy)]
struct Mark {
    entry: usize,
    value: usize,
}

/// The chunk that is being read.
struct Source<'a> {
    rows: &'a Rows<'a>,
    codec: Codec,
    /// Where its dictionary lies in the pool.
    dictionary: Range<usize>,
    buffer: Vec<u8>,
}

impl Decoded {
    /// Appends the wanted rows. After an error, the column must be started again.
    pub fn push_chunk(&mut self, chunk: &Chunk, rows: &Rows, codecs: &mut Codecs) -> Result<()> {
        let start = Mark { entry: self.entries, value: self.values() };
        let mut source = Source { rows, codec: chunk.codec, dictionary: 0..0, buffer: mem::take(&mut codecs.spare) };
        let first_row = self.push_pages(&chunk.pages, &mut source, codecs)?;
        codecs.spare = source.buffer;
        let wanted: u64 = rows.wanted.iter().map(|range| range.end - range.start).sum();
        if wanted < rows.count {
            self.keep(start, first_row, rows.wanted);
        }
        self.rows += wanted as usize;
        self.note_source(&chunk.summary);
        Ok(())
    }

    /// Reads the pages that may hold a wanted row, and gives the row at which they begin.
    fn push_pages(&mut self, pages: &[Page], source: &mut Source, codecs: &mut Codecs) -> Result<u64> {
        let rows = source.rows;
        let first_wanted = rows.wanted.first().map_or(0, |range| range.start);
        let end_of_wanted = rows.wanted.last().map_or(0, |range| range.end);
        let first_entry = self.entries;
        let mut first_row = 0;
        let mut entries = 0;
        for page in pages {
            if page.is_dictionary() {
                self.spell_out_places();
                let first = self.pool.len();
                page.read_dictionary(rows.leaf, source.codec, codecs, &mut source.buffer, &mut self.pool)?;
                source.dictionary = first..self.pool.len();
                continue;
            }
            let page_start = entries;
            entries += page.entries as u64;
            if rows.leaf.is_repeated() {
                self.push_page(page, source, codecs)?;
            } else if entries <= first_wanted {
                first_row = entries;
            } else if page_start < end_of_wanted && entries <= rows.count {
                self.push_page(page, source, codecs)?;
            }
        }
        let repetition = self.repetition.get(first_entry..).unwrap_or_default();
        let found = if rows.leaf.is_repeated() { count_level(repetition, 0) as u64 } else { entries };
        if found != rows.count || repetition.first().is_some_and(|&level| level != 0) {
            return Err(damaged("a column's count of rows"));
        }
        Ok(first_row)
    }

    fn push_page(&mut self, page: &Page, source: &mut Source, codecs: &mut Codecs) -> Result<()> {
        let leaf = source.rows.leaf;
        let parts = page.unpack(leaf, source.codec, codecs, &mut source.buffer)?;
        if leaf.is_repeated() {
            read_levels(parts.repetition, leaf.max_repetition, page.entries, &mut self.repetition)?;
        }
        let present = parts.count_values(leaf, page.entries)?;
        if present == page.entries {
            self.add_full_entries(present);
        } else {
            self.spell_out_definitions();
            read_levels(parts.definition, leaf.max_definition, page.entries, &mut self.definition)?;
            if let Some(levels) = source.rows.levels {
                for level in &mut self.definition[self.entries..] {
                    *level = levels[*level as usize];
                }
            }
            self.entries += page.entries;
        }
        if !page.has_indices() {
            let first = self.pool.len();
            self.pool.decode(leaf, page.encoding, parts.values, present)?;
            self.place_from(first);
        } else if present > 0 {
            let (width, runs) = parts.indices();
            let base = source.dictionary.start as u32;
            let largest = rle::decode(runs, width, present, &mut self.places, |index| index.wrapping_add(base))?;
            if largest as usize >= source.dictionary.len() {
                return Err(damaged("an index into a dictionary"));
            }
        }
        self.check_size()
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
            for levels in [&mut self.repetition, &mut self.definition] {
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
        self.entries = kept.entry;
        self.repetition.truncate(kept.entry);
        self.definition.truncate(kept.entry);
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
            let levels = &self.repetition[from.entry..];
            let mut row_starts = (0..levels.len()).filter(|&entry| levels[entry] == 0);
            entries = row_starts.nth(rows).unwrap_or(levels.len());
        }
        let mut values = entries;
        if !self.definition.is_empty() {
            values = count_level(&self.definition[from.entry..][..entries], self.leaf.max_definition);
        }
        Mark { entry: from.entry + entries, value: from.value + values }
    }
}
