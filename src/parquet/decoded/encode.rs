//! Encodes a decoded column as a chunk, with a dictionary where that pays.

use std::mem;

use parquet::basic::Type as Physical;

use super::column::Decoded;
use crate::model::Result;
use crate::parquet::chunks::{Assembly, Chunk, Summary};
use crate::parquet::encoding::{Dictionary, Values, ids};
use crate::parquet::pages::{Codecs, PageKind};

/// A dictionary is used where a value comes this often on average, which is DuckDB's rule.
const REPEATS: usize = 5;
const PAGE_BYTES: usize = 1 << 20;
const MAX_DICTIONARY_BYTES: usize = 64 << 20;
/// A dictionary begins with room for at most so many values.
const EXPECTED_ENTRIES: usize = 14_000;
/// The values that are looked up between two looks at the dictionary's size.
const BATCH: usize = 1024;

impl Decoded {
    pub fn encode(&self, codecs: &mut Codecs) -> Result<Chunk> {
        let mut assembly = Assembly::new(self.leaf);
        self.encode_into(&mut assembly, codecs)?;
        assembly.finish(codecs)
    }

    pub(in crate::parquet) fn encode_into(&self, assembly: &mut Assembly, codecs: &mut Codecs) -> Result<()> {
        self.check_size()?;
        if self.may_repeat() && assembly.push_indexed(&self.levels, |indices| self.index(indices)) {
            return Ok(());
        }
        self.encode_values(assembly, codecs)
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
        seen.intern(&self.pool, sample.iter().map(|&number| self.place(number)), &mut Vec::new());
        let equal_pairs = sample.len() - seen.len();
        // NULLs count as entries in DuckDB's rule, so among many of them fewer repeats will do.
        equal_pairs >= if values < self.levels.entries / 2 || values < 4096 { 8 } else { 16 }
    }

    /// Appends an index for each value, into a dictionary of just those values. `None` where they repeat too little.
    fn index(&self, indices: &mut Vec<u32>) -> Option<Dictionary> {
        let limit = (self.levels.entries / REPEATS).max(1);
        let mut dictionary = Dictionary::new(self.leaf.width, limit.min(self.pool.len()).min(EXPECTED_ENTRIES));
        let pays = |dictionary: &Dictionary| {
            dictionary.len() <= limit && dictionary.values.bytes.len() <= MAX_DICTIONARY_BYTES
        };
        if !self.has_places {
            for first in (0..self.pool.len()).step_by(BATCH) {
                dictionary.intern(&self.pool, first..self.pool.len().min(first + BATCH), indices);
                if !pays(&dictionary) {
                    return None;
                }
            }
            return Some(dictionary);
        }
        // The values of dropped rows are still in the pool, and must not reach the file.
        let used = self.used_places();
        let mut used_indices = Vec::with_capacity(used.len());
        for places in used.chunks(BATCH) {
            dictionary.intern(&self.pool, places.iter().map(|&place| place as usize), &mut used_indices);
            if !pays(&dictionary) {
                return None;
            }
        }
        let mut translation = vec![0; self.pool.len()];
        for (&place, index) in used.iter().zip(used_indices) {
            translation[place as usize] = index;
        }
        indices.extend(self.places.iter().map(|&place| translation[place as usize]));
        Some(dictionary)
    }

    fn encode_values(&self, assembly: &mut Assembly, codecs: &mut Codecs) -> Result<()> {
        let bytes = self.pool.bytes.len() / self.pool.len().max(1) * self.values();
        let mut gathered = Values::new(self.leaf.width);
        let mut plain = mem::take(&mut codecs.spare);
        for cut in self.levels.cuts(bytes.div_ceil(PAGE_BYTES)) {
            plain.clear();
            self.levels.put(cut.entries.clone(), &mut plain);
            let first_value = plain.len();
            let encoding = if self.has_places {
                gathered.reset(self.leaf.width);
                gathered.gather(&self.pool, &self.places[cut.values]);
                assembly.add_summary(&Summary::of(self.leaf, &gathered));
                gathered.encode(self.leaf, 0..gathered.len(), &mut plain)
            } else {
                self.pool.encode(self.leaf, cut.values, &mut plain)
            };
            let page = match encoding {
                ids::PLAIN => codecs.page_of_plain_values(self.leaf, cut.entries.len(), &plain, first_value)?,
                _ => codecs.page(PageKind::DATA, cut.entries.len(), encoding, &plain)?,
            };
            assembly.push_page(page, codecs)?;
        }
        codecs.spare = plain;
        if !self.has_places {
            assembly.add_summary(&Summary::of(self.leaf, &self.pool));
        }
        let entries = self.levels.entries as u64;
        assembly.add_summary(&Summary { entries, nulls: Some(entries - self.values() as u64), ..Summary::default() });
        Ok(())
    }
}
