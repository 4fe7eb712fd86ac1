//! The pages of a chunk that is being written, and the one dictionary that they share.
//!
//! Indices wait here until they fill long pages. DuckDB scans a vector that lies within one page of indices without
//! looking up its values, and one that spans two pages it cannot.

use std::mem;

use super::bloom::bloom_filter;
use super::chunk::{Chunk, Rows};
use super::summary::Summary;
use crate::model::Result;
use crate::parquet::encoding::{Dictionary, LevelCounts, Levels, Values, check_size, ids, rle};
use crate::parquet::leaf::Leaf;
use crate::parquet::pages::{Codecs, INDEX, Page, PageKind};

/// The entries of a full page of indices.
const PAGE_ENTRIES: usize = 1 << 18;

pub struct Assembly {
    leaf: Leaf,
    pages: Vec<Page>,
    /// Of the pages so far, but without the bounds of the values in the dictionary.
    summary: Summary,
    dictionary: Dictionary,
    /// For each value of the dictionary, whether an index names it. Only those count for the bounds.
    used: Vec<bool>,
    /// The entries that wait.
    levels: Levels,
    indices: Vec<u32>,
    /// Room for the dictionary of an input.
    input_values: Values,
}

impl Assembly {
    pub fn new(leaf: Leaf) -> Self {
        Self {
            leaf,
            pages: Vec::new(),
            summary: Summary::default(),
            dictionary: Dictionary::new(leaf.width, 0),
            used: Vec::new(),
            levels: Levels::new(leaf),
            indices: Vec::new(),
            input_values: Values::new(leaf.width),
        }
    }

    /// Drops everything and begins a chunk, in the same memory.
    pub fn start(&mut self, leaf: Leaf) {
        self.leaf = leaf;
        self.pages.clear();
        self.summary = Summary::default();
        self.dictionary = Dictionary::new(leaf.width, 0);
        self.used.clear();
        self.levels.start(leaf);
        self.indices.clear();
    }

    /// Counts pages of values, which `push_page` appends.
    pub fn add_summary(&mut self, summary: &Summary) {
        self.summary.add(self.leaf.order, summary);
    }

    /// Appends a page that holds values, not indices.
    pub fn push_page(&mut self, page: Page, codecs: &mut Codecs) -> Result<()> {
        self.write_indices(codecs)?;
        self.pages.push(page);
        Ok(())
    }

    /// Appends entries for which `index` appends the indices and gives the dictionary. It says whether `index` did.
    pub fn push_indexed(&mut self, levels: &Levels, index: impl FnOnce(&mut Vec<u32>) -> Option<Dictionary>) -> bool {
        let first = self.indices.len();
        let Some(dictionary) = index(&mut self.indices) else {
            self.indices.truncate(first);
            return false;
        };
        if self.dictionary.len() == 0 {
            self.used = vec![true; dictionary.len()];
            self.dictionary = dictionary;
        } else {
            let mut translation = Vec::new();
            self.dictionary.intern(&dictionary.values, 0..dictionary.len(), &mut translation);
            for index in &mut self.indices[first..] {
                *index = translation[*index as usize];
            }
        }
        self.levels.append(levels);
        true
    }

    /// Appends all rows of a chunk that has only pages of indices. Its values are looked at once each, in its
    /// dictionary.
    pub fn push_chunk_of_indices(&mut self, chunk: &Chunk, rows: &Rows, codecs: &mut Codecs) -> Result<LevelCounts> {
        chunk.check_expansion()?;
        let mut buffer = mem::take(&mut codecs.spare);
        self.input_values.reset(rows.leaf.width);
        if let Some(page) = chunk.dictionary() {
            page.read_dictionary(rows.leaf, chunk.codec, codecs, &mut buffer, &mut self.input_values)?;
        }
        if self.dictionary.len() == 0 {
            self.dictionary = Dictionary::new(self.leaf.width, 2 * self.input_values.len());
        }
        let mut translation = Vec::with_capacity(self.input_values.len());
        self.dictionary.intern(&self.input_values, 0..self.input_values.len(), &mut translation);
        check_size(self.dictionary.values.bytes.len())?;
        let mut total = LevelCounts::default();
        for page in chunk.data_pages() {
            let parts = page.unpack(rows.leaf, chunk.codec, codecs, &mut buffer)?;
            let tally = self.levels.push_page(parts.levels, rows.leaf, rows.levels)?;
            // The indices have been checked by then, and a loop that cannot panic is far quicker.
            let translation = &translation[..];
            let translate = move |index: u32| translation.get(index as usize).copied().unwrap_or_default();
            rle::decode(parts.indices(tally.values), translation.len() as u32, INDEX, &mut self.indices, translate)?;
            total.add(tally);
        }
        codecs.spare = buffer;
        total.expect_rows(rows.count)?;
        if self.levels.entries >= PAGE_ENTRIES {
            self.write_indices(codecs)?;
        }
        Ok(total)
    }

    /// Turns the entries that wait into pages.
    fn write_indices(&mut self, codecs: &mut Codecs) -> Result<()> {
        if self.levels.entries == 0 {
            return Ok(());
        }
        self.mark_used();
        let width = self.dictionary.index_width();
        let mut plain = mem::take(&mut codecs.spare);
        for cut in self.levels.cuts(self.levels.entries.div_ceil(PAGE_ENTRIES)) {
            plain.clear();
            self.levels.put(cut.entries.clone(), &mut plain);
            plain.push(width);
            rle::encode(&mut plain, width, &self.indices[cut.values]);
            self.pages.push(codecs.page(PageKind::DATA, cut.entries.len(), ids::RLE_DICTIONARY, &plain)?);
        }
        codecs.spare = plain;
        let nulls = (self.levels.entries - self.indices.len()) as u64;
        self.add_summary(&Summary { entries: self.levels.entries as u64, nulls: Some(nulls), ..Summary::default() });
        self.levels.start(self.leaf);
        self.indices.clear();
        Ok(())
    }

    /// Most dictionaries are soon used up, and then the other indices need no look.
    fn mark_used(&mut self) {
        self.used.resize(self.dictionary.len(), false);
        let mut first_unused = 0;
        for indices in self.indices.chunks(1024) {
            first_unused += self.used[first_unused..].iter().take_while(|&&used| used).count();
            if first_unused == self.used.len() {
                return;
            }
            for &index in indices {
                self.used[index as usize] = true;
            }
        }
    }

    /// After it, the assembly must be started again.
    pub fn finish(&mut self, codecs: &mut Codecs) -> Result<Chunk> {
        self.write_indices(codecs)?;
        let pages = mem::take(&mut self.pages);
        let summary = mem::take(&mut self.summary);
        let mut chunk = Chunk { pages, codec: codecs.output, summary, ..Chunk::default() };
        if chunk.pages.iter().any(Page::has_indices) {
            let values = &self.dictionary.values;
            chunk.pages.insert(0, codecs.page(PageKind::Dictionary, values.len(), ids::PLAIN, &values.bytes)?);
            let used: Vec<u32> = (0..values.len() as u32).filter(|&index| self.used[index as usize]).collect();
            chunk.summary.add(self.leaf.order, &Summary::of_some(self.leaf, values, &used));
            if chunk.is_all_dictionary() && values.len() > 0 {
                chunk.bloom = Some(bloom_filter(self.leaf, values)?);
            }
        }
        Ok(chunk)
    }
}
