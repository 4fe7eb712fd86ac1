//! Encodes a decoded column as a chunk, with a dictionary where that pays.

use std::mem;
use std::ops::Range;

use parquet::basic::Type as Physical;

use super::column::Decoded;
use crate::model::Result;
use crate::parquet::dictionary::{Dictionary, bloom_filter};
use crate::parquet::page::{PageKind, encoding};
use crate::parquet::unpack::{count_level, put_full_levels, put_levels};
use crate::parquet::values::Values;
use crate::parquet::{Chunk, Codecs, Summary, rle};

/// A dictionary is used where a value comes this often on average, which is DuckDB's rule.
const REPEATS: usize = 5;
const PAGE_BYTES: usize = 1 << 20;
const MAX_DICTIONARY_BYTES: usize = 64 << 20;
/// DuckDB scans fastest where pages end with its vectors.
const VECTOR: usize = 2048;

/// A column's values as indices into a dictionary.
struct Indexed {
    dictionary: Dictionary,
    indices: Vec<u32>,
}

/// What one page holds.
struct Cut {
    entries: Range<usize>,
    values: Range<usize>,
}

impl Decoded {
    pub fn encode(&self, codecs: &mut Codecs) -> Result<Chunk> {
        self.check_size()?;
        let mut chunk = Chunk { codec: codecs.output, ..Chunk::default() };
        let mut page = mem::take(&mut codecs.spare);
        match self.indexed() {
            Some(indexed) => self.encode_indices(&indexed, &mut chunk, &mut page, codecs)?,
            None => self.encode_values(&mut chunk, &mut page, codecs)?,
        }
        codecs.spare = page;
        chunk.summary.entries = self.entries as u64;
        chunk.summary.nulls = Some((self.entries - self.values()) as u64);
        chunk.summary.geometry = self.sources.geometry.clone();
        Ok(chunk)
    }

    /// Whether a dictionary may pay. A sample decides, so that a column of unique values is not hashed in vain.
    pub fn may_repeat(&self) -> bool {
        let values = self.values();
        if self.leaf.physical == Physical::BOOLEAN || values == 0 {
            return false;
        }
        if self.pool.len() <= values / 2 || values < 128 {
            return true;
        }
        // With `REPEATS` of each value, about 32 of the pairs in a sample of this size are equal.
        let size = 4 * values.isqrt();
        let mut random = fastrand::Rng::with_seed(0);
        let mut sample: Vec<usize> = (0..size).map(|_| random.usize(..values)).collect();
        sample.sort_unstable();
        sample.dedup();
        let mut seen = Dictionary::new(self.leaf.width, size);
        for &number in &sample {
            seen.intern(self.value(number));
        }
        sample.len() - seen.len() >= 8
    }

    /// `None` where the values repeat too little.
    fn indexed(&self) -> Option<Indexed> {
        if !self.may_repeat() {
            return None;
        }
        let limit = (self.entries / REPEATS).max(1);
        let mut dictionary = Dictionary::new(self.leaf.width, limit.min(self.pool.len()).min(1024));
        let mut intern = |place: usize| {
            let index = dictionary.intern(self.pool.get(place));
            ((index as usize) < limit && dictionary.values.bytes.len() <= MAX_DICTIONARY_BYTES).then_some(index)
        };
        let mut indices;
        if self.has_places {
            indices = self.places.clone();
            let mut known = vec![u32::MAX; self.pool.len()];
            for index in &mut indices {
                let slot = &mut known[*index as usize];
                if *slot == u32::MAX {
                    *slot = intern(*index as usize)?;
                }
                *index = *slot;
            }
        } else {
            indices = Vec::with_capacity(self.pool.len());
            for place in 0..self.pool.len() {
                indices.push(intern(place)?);
            }
        }
        Some(Indexed { dictionary, indices })
    }

    fn encode_indices(
        &self,
        indexed: &Indexed,
        chunk: &mut Chunk,
        page: &mut Vec<u8>,
        codecs: &mut Codecs,
    ) -> Result<()> {
        let Indexed { dictionary, indices } = indexed;
        chunk.pages.push(dictionary.page(codecs)?);
        chunk.summary = Summary::of(self.leaf.order, &dictionary.values);
        chunk.bloom = Some(bloom_filter(self.leaf, &dictionary.values)?);
        for cut in self.cuts(4 * self.entries) {
            self.begin_page(&cut, page);
            page.push(dictionary.index_width());
            rle::encode(page, dictionary.index_width(), &indices[cut.values]);
            chunk.pages.push(codecs.page(PageKind::DATA, cut.entries.len(), encoding::RLE_DICTIONARY, page)?);
        }
        Ok(())
    }

    fn encode_values(&self, chunk: &mut Chunk, page: &mut Vec<u8>, codecs: &mut Codecs) -> Result<()> {
        let mut gathered = Values::new(self.leaf.width);
        for cut in self.cuts(self.pool.bytes.len() / self.pool.len().max(1) * self.values()) {
            self.begin_page(&cut, page);
            gathered.reset(self.leaf.width);
            if self.has_places {
                for run in self.places[cut.values].chunk_by(|a, b| a + 1 == *b) {
                    gathered.push_range(&self.pool, run[0] as usize..run[0] as usize + run.len());
                }
            } else {
                gathered.push_range(&self.pool, cut.values);
            }
            chunk.summary.add(self.leaf.order, &Summary::of(self.leaf.order, &gathered));
            let encoding = gathered.encode(self.leaf, page);
            chunk.pages.push(codecs.page(PageKind::DATA, cut.entries.len(), encoding, page)?);
        }
        Ok(())
    }

    /// Cuts a column of so many bytes into pages of like size, each of which ends with a row.
    fn cuts(&self, bytes: usize) -> Vec<Cut> {
        let even = self.entries.div_ceil(bytes.div_ceil(PAGE_BYTES).max(1));
        let step = if even < VECTOR / 8 { even } else { even.next_multiple_of(VECTOR) };
        let mut cuts = Vec::new();
        let mut entry = 0;
        let mut value = 0;
        while entry < self.entries {
            let mut end = (entry + step).min(self.entries);
            while self.repetition.get(end).is_some_and(|&level| level != 0) {
                end += 1;
            }
            let values = match self.definition.get(entry..end) {
                Some(levels) => count_level(levels, self.leaf.max_definition),
                None => end - entry,
            };
            cuts.push(Cut { entries: entry..end, values: value..value + values });
            entry = end;
            value += values;
        }
        cuts
    }

    fn begin_page(&self, cut: &Cut, page: &mut Vec<u8>) {
        page.clear();
        put_levels(page, self.leaf.max_repetition, self.repetition.get(cut.entries.clone()).unwrap_or_default());
        if cut.values.len() == cut.entries.len() {
            put_full_levels(page, self.leaf.max_definition, cut.entries.len());
        } else {
            put_levels(page, self.leaf.max_definition, &self.definition[cut.entries.clone()]);
        }
    }
}
