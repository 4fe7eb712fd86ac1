//! Decodes rows of any number of chunks, and encodes them as one.

use std::ops::Range;

use parquet::basic::Type as Physical;

use super::dictionary::{Dictionary, bloom_filter};
use super::page::{Page, PageKind, encoding};
use super::unpack::{put_levels, read_levels};
use super::values::{Values, word};
use super::{Bounds, Chunk, Codecs, Leaf, Rows, Summary, damaged, rle};
use crate::model::Result;

/// A dictionary is used where a value comes this often on average, which is DuckDB's rule.
const REPEATS: usize = 5;
const PAGE_BYTES: usize = 1 << 20;
/// DuckDB scans fastest where pages end with its vectors.
const VECTOR: usize = 2048;

/// Gathers one column. It keeps its memory from one column to the next.
pub struct Recoder {
    leaf: Leaf,
    /// One of each for every entry, but no repetition levels in a flat column.
    repetition: Vec<u8>,
    definition: Vec<u8>,
    /// Every value that was met, in a dictionary or in a page, and the place there of each one that is kept.
    pool: Values,
    places: Vec<u32>,
    /// Carries what cannot be computed from the values, which is the statistics of geometries.
    sources: Summary,
    page_values: Values,
    buffer: Vec<u8>,
}

impl Recoder {
    pub fn new(leaf: Leaf) -> Self {
        let (pool, page_values) = (Values::new(leaf.width), Values::new(leaf.width));
        let (repetition, definition, places, buffer) = Default::default();
        Self { leaf, repetition, definition, pool, places, sources: Summary::default(), page_values, buffer }
    }

    /// Drops what was gathered, and begins a column.
    pub fn start(&mut self, leaf: Leaf) {
        (self.leaf, self.sources) = (leaf, Summary::default());
        self.repetition.clear();
        self.definition.clear();
        self.places.clear();
        self.pool.reset(leaf.width);
    }

    pub fn is_empty(&self) -> bool {
        self.definition.is_empty()
    }

    /// Rows in which the whole top-level column is NULL.
    pub fn push_nulls(&mut self, rows: usize) {
        self.definition.resize(self.definition.len() + rows, 0);
        self.repetition.resize(if self.leaf.max_repetition > 0 { self.definition.len() } else { 0 }, 0);
    }

    /// Rows of a flat column that have one value.
    pub fn push_constant(&mut self, value: &[u8], rows: usize) {
        self.places.resize(self.places.len() + rows, self.pool.len() as u32);
        self.pool.push(value);
        self.definition.resize(self.definition.len() + rows, self.leaf.max_definition);
    }

    /// Rows of a flat column of 64-bit integers.
    pub fn push_integers(&mut self, integers: impl Iterator<Item = i64>) {
        let first = self.pool.len();
        integers.for_each(|integer| self.pool.bytes.extend(integer.to_le_bytes()));
        self.places.extend(first as u32..self.pool.len() as u32);
        self.definition.resize(self.definition.len() + self.pool.len() - first, self.leaf.max_definition);
    }

    /// The values of a flat column of 64-bit integers, if none is NULL.
    pub fn integers(&self) -> Option<impl Iterator<Item = i64>> {
        (self.places.len() == self.definition.len())
            .then(|| self.places.iter().map(|&place| word(self.pool.get(place as usize)) as i64))
    }

    pub fn push_chunk(&mut self, chunk: &Chunk, rows: &Rows, codecs: &mut Codecs) -> Result<()> {
        let (leaf, flat) = (rows.leaf, rows.leaf.max_repetition == 0);
        let (first_entry, first_value) = (self.definition.len(), self.places.len());
        let span = rows.wanted.first().zip(rows.wanted.last()).map_or(0..0, |(first, last)| first.start..last.end);
        let (mut dictionary, mut entries, mut skipped) = (0..0, 0, 0);
        for page in &chunk.pages {
            if page.is_dictionary() {
                let start = self.pool.len();
                page.read_dictionary(leaf, chunk.codec, codecs, &mut self.buffer, &mut self.pool)?;
                dictionary = start..self.pool.len();
                continue;
            }
            let start = entries;
            entries += page.entries as u64;
            if flat && entries <= span.start {
                skipped = entries;
            } else if !flat || (start < span.end && entries <= rows.count) {
                self.push_page(page, chunk, leaf, dictionary.clone(), codecs)?;
            }
        }
        let found = if flat { entries } else { count(&self.repetition[first_entry..], 0) as u64 };
        if found != rows.count || self.repetition.get(first_entry).is_some_and(|&level| level != 0) {
            return Err(damaged("a column's count of rows"));
        }
        if !matches!(rows.wanted, [all] if *all == (0..rows.count)) {
            self.keep(first_entry, first_value, skipped, rows);
        }
        if let Some(levels) = rows.levels {
            self.definition[first_entry..].iter_mut().for_each(|level| *level = levels[*level as usize]);
        }
        if chunk.summary.geometry.is_some() || self.sources.geometry.is_some() {
            self.sources.add(leaf.order, &chunk.summary);
        } else if chunk.summary.bounds != Bounds::Empty {
            self.sources.bounds = Bounds::Unknown;
        }
        Ok(())
    }

    fn push_page(
        &mut self,
        page: &Page,
        chunk: &Chunk,
        leaf: Leaf,
        dictionary: Range<usize>,
        codecs: &mut Codecs,
    ) -> Result<()> {
        let parts = page.unpack(leaf, chunk.codec, codecs, &mut self.buffer)?;
        if leaf.max_repetition > 0 {
            read_levels(parts.repetition, leaf.max_repetition, page.entries, &mut self.repetition)?;
        }
        let first = self.definition.len();
        read_levels(parts.definition, leaf.max_definition, page.entries, &mut self.definition)?;
        let present = count(&self.definition[first..], leaf.max_definition);
        if page.has_indices() {
            let ((width, runs), base) = (parts.indices(), dictionary.start as u32);
            let largest = rle::decode(runs, width, present, &mut self.places, |index| index.wrapping_add(base))?;
            return if present > 0 && largest as usize >= dictionary.len() {
                Err(damaged("an index into a dictionary"))
            } else {
                Ok(())
            };
        }
        let start = self.pool.len();
        self.pool.decode(leaf, page.encoding, parts.values, present)?;
        self.places
            .extend(start as u32..u32::try_from(self.pool.len()).map_err(|_| damaged("a column's count of values"))?);
        Ok(())
    }

    /// Closes up the entries from `entry` and the values from `value` on, which begin at `row`, to the wanted rows.
    fn keep(&mut self, mut entry: usize, mut value: usize, mut row: u64, rows: &Rows) {
        let (mut entries_kept, mut values_kept, nested) = (entry, value, rows.leaf.max_repetition > 0);
        for range in rows.wanted {
            for (end, wanted) in [(range.start, false), (range.end, true)] {
                let mut entries = (end - row) as usize;
                if nested {
                    let mut starts = self.repetition[entry..].iter().enumerate().filter(|level| *level.1 == 0);
                    entries = starts.nth(entries).map_or(self.repetition.len() - entry, |level| level.0);
                }
                let values = count(&self.definition[entry..entry + entries], rows.leaf.max_definition);
                if wanted {
                    if nested {
                        self.repetition.copy_within(entry..entry + entries, entries_kept);
                    }
                    self.definition.copy_within(entry..entry + entries, entries_kept);
                    self.places.copy_within(value..value + values, values_kept);
                    (entries_kept, values_kept) = (entries_kept + entries, values_kept + values);
                }
                (entry, value, row) = (entry + entries, value + values, end);
            }
        }
        self.repetition.truncate(entries_kept);
        self.definition.truncate(entries_kept);
        self.places.truncate(values_kept);
    }

    /// Whether a dictionary may pay. A sample decides, so that a column of unique values is not hashed in vain.
    pub fn may_repeat(&self) -> bool {
        let values = self.places.len();
        if self.leaf.physical == Physical::BOOLEAN || values == 0 {
            return false;
        }
        if self.pool.len() <= values / 2 || values < 128 {
            return true;
        }
        // With `REPEATS` of each value, about 32 of the pairs in a sample of this size are equal.
        let size = 4 * values.isqrt();
        let (mut random, mut seen) = (fastrand::Rng::with_seed(0), Dictionary::new(self.leaf.width, size));
        let mut sample: Vec<_> = (0..size).map(|_| random.usize(..values)).collect();
        sample.sort_unstable();
        sample.dedup();
        sample.iter().for_each(|&value| _ = seen.intern(self.pool.get(self.places[value] as usize)));
        sample.len() - seen.len() >= 8
    }

    fn dictionary(&self) -> Option<(Dictionary, Vec<u32>)> {
        let limit = (self.definition.len() / REPEATS).max(1);
        let mut dictionary = Dictionary::new(self.leaf.width, limit.min(self.pool.len()).min(1024));
        let (mut known, mut indices) = (vec![u32::MAX; self.pool.len()], self.places.clone());
        for index in &mut indices {
            let slot = &mut known[*index as usize];
            if *slot == u32::MAX {
                *slot = dictionary.intern(self.pool.get(*index as usize));
                if dictionary.len() > limit || dictionary.values.bytes.len() > 64 * PAGE_BYTES {
                    return None;
                }
            }
            *index = *slot;
        }
        Some((dictionary, indices))
    }

    /// Encodes what was gathered, and begins the same column anew.
    pub fn finish(&mut self, codecs: &mut Codecs) -> Result<Chunk> {
        let (leaf, entries, values) = (self.leaf, self.definition.len(), self.places.len());
        let mut chunk = Chunk { codec: codecs.output, ..Chunk::default() };
        let dictionary = if self.may_repeat() { self.dictionary() } else { None };
        let mut bytes = entries * 4;
        if let Some((dictionary, _)) = &dictionary {
            chunk.pages.push(dictionary.page(codecs)?);
            chunk.summary = Summary::of(leaf.order, &dictionary.values);
            chunk.bloom = Some(bloom_filter(leaf, &dictionary.values)?);
        } else {
            bytes = self.pool.bytes.len() / self.pool.len().max(1) * values;
        }
        let even = entries.div_ceil(bytes.div_ceil(PAGE_BYTES).max(1));
        let step = if even < VECTOR / 8 { even } else { even.next_multiple_of(VECTOR) };
        let (mut entry, mut value) = (0, 0);
        while entry < entries {
            // A page ends with a row.
            let least = (entry + step).min(entries);
            let end = least + self.repetition.iter().skip(least).take_while(|&&level| level != 0).count();
            let taken = value..value + count(&self.definition[entry..end], leaf.max_definition);
            let out = &mut self.buffer;
            out.clear();
            put_levels(out, leaf.max_repetition, self.repetition.get(entry..end).unwrap_or_default());
            put_levels(out, leaf.max_definition, &self.definition[entry..end]);
            let encoding = if let Some((dictionary, indices)) = &dictionary {
                out.push(dictionary.index_width());
                rle::encode(out, dictionary.index_width(), &indices[taken.clone()]);
                encoding::RLE_DICTIONARY
            } else {
                self.page_values.reset(leaf.width);
                for run in self.places[taken.clone()].chunk_by(|a, b| a + 1 == *b) {
                    self.page_values.push_range(&self.pool, run[0] as usize..run[0] as usize + run.len());
                }
                chunk.summary.add(leaf.order, &Summary::of(leaf.order, &self.page_values));
                self.page_values.encode(leaf, out)
            };
            chunk.pages.push(codecs.page(PageKind::Data { rle_levels: true }, end - entry, encoding, out)?);
            (entry, value) = (end, taken.end);
        }
        (chunk.summary.entries, chunk.summary.nulls) = (entries as u64, Some((entries - values) as u64));
        chunk.summary.geometry = self.sources.geometry.take();
        self.start(leaf);
        Ok(chunk)
    }
}

fn count(levels: &[u8], wanted: u8) -> usize {
    // A narrow sum is vectorised.
    levels.chunks(255).map(|part| part.iter().fold(0u8, |sum, &level| sum + u8::from(level == wanted)) as usize).sum()
}
