//! Builds one chunk of an output. Rows are appended in one of three ways:
//!
//! - `copy` takes a whole chunk as it is.
//! - `stitch` keeps pages of values compressed, and translates pages of indices into one shared dictionary.
//! - `rows` gives a decoded column, which is encoded when something else follows it.

use std::mem;

use super::allowed::Allowed;
use super::check::{check_kept, check_null_count, check_value_bytes};
use super::stretch::Stretch;
use super::trust::Trust;
use crate::model::{Error, Result};
use crate::parquet::chunks::{Assembly, Chunk, Rows, Summary, bloom_filter};
use crate::parquet::decoded::{Decoded, OpenChunk};
use crate::parquet::encoding::{LevelCounts, Levels, Values, ids};
use crate::parquet::leaf::Leaf;
use crate::parquet::pages::{Codecs, Page};

/// A page with fewer entries and fewer bytes than these would slow scans, so it is joined to its neighbours.
const SHORT_PAGE_ENTRIES: usize = 1024;
const SHORT_PAGE_BYTES: usize = 4 << 10;

pub struct ChunkBuilder {
    allowed: Allowed,
    assembly: Assembly,
    /// Rows that come after all that the assembly has.
    waiting: Decoded,
    /// A stretch that is being looked at.
    inspected: Decoded,
}

impl ChunkBuilder {
    pub fn new(leaf: Leaf, allowed: Allowed) -> Self {
        Self { allowed, assembly: Assembly::new(leaf), waiting: Decoded::new(leaf), inspected: Decoded::new(leaf) }
    }

    /// Drops everything and begins a chunk, in the same memory. It must follow `finish` and any error.
    pub fn start(&mut self, leaf: Leaf, allowed: Allowed) {
        self.allowed = allowed;
        self.assembly.start(leaf);
        self.waiting.start(leaf);
    }

    pub fn rows(&mut self) -> &mut Decoded {
        &mut self.waiting
    }

    pub fn finish(&mut self, codecs: &mut Codecs) -> Result<Chunk> {
        self.encode_waiting(codecs)?;
        self.assembly.finish(codecs)
    }

    fn encode_waiting(&mut self, codecs: &mut Codecs) -> Result<()> {
        if !self.waiting.is_empty() {
            self.waiting.encode_into(&mut self.assembly, codecs)?;
        }
        self.waiting.start(self.waiting.leaf());
        Ok(())
    }

    /// The chunk as a whole chunk of the output, after validating it. `None` where it must be stitched instead.
    pub fn copy(&self, chunk: &Chunk, rows: &Rows, trust: Trust, codecs: &mut Codecs) -> Result<Option<Chunk>> {
        let source = OpenChunk { chunk, rows };
        let fits = chunk.pages.iter().all(|page| self.allowed.copies(source, page));
        let has_wasteful_dictionary = chunk.dictionary().is_some() && !has_useful_dictionary(chunk);
        if !fits || chunk.is_excerpt || !rows.are_all_wanted() || has_wasteful_dictionary {
            return Ok(None);
        }
        let mut dictionary = Values::new(rows.leaf.width);
        if let Some(page) = chunk.dictionary() {
            let mut buffer = mem::take(&mut codecs.spare);
            page.read_dictionary(rows.leaf, chunk.codec, codecs, &mut buffer, &mut dictionary)?;
            codecs.spare = buffer;
        }
        let mut copy = chunk.clone();
        copy.summary = match trust {
            Trust::Writer | Trust::Bounds => check_kept(source, dictionary.len(), trust, self.allowed, codecs)?,
            Trust::Nothing => chunk.check(rows.leaf, rows.count, codecs)?,
        };
        for page in &mut copy.pages {
            page.is_checked |= self.validates_all(trust) || page.is_dictionary() || page.has_indices();
            // The first years' names for the same encodings.
            if page.encoding == ids::PLAIN_DICTIONARY {
                page.encoding = if page.is_dictionary() { ids::PLAIN } else { ids::RLE_DICTIONARY };
            }
        }
        if dictionary.len() > 0 && chunk.is_all_dictionary() {
            copy.bloom = Some(bloom_filter(rows.leaf, &dictionary)?);
        }
        Ok(Some(copy))
    }

    /// Appends the wanted rows of a chunk. It gives the share of them that had to be recoded.
    pub fn stitch(&mut self, chunk: &Chunk, rows: &Rows, trust: Trust, codecs: &mut Codecs) -> Result<f64> {
        let source = OpenChunk { chunk, rows };
        let is_whole = rows.are_all_wanted() && !chunk.is_excerpt;
        if is_whole && chunk.is_all_dictionary() && has_useful_dictionary(chunk) {
            self.encode_waiting(codecs)?;
            let tally = self.assembly.push_chunk_of_indices(chunk, rows, codecs)?;
            check_null_count(source, trust, tally)?;
            return Ok(0.0);
        }
        // The footer's bounds are those of all rows.
        let trust = if is_whole { trust } else { Trust::Nothing };
        if trust != Trust::Nothing && self.takes_all_pages(source) {
            self.push_all_pages(source, trust, codecs)?;
            return Ok(0.0);
        }
        // Without decoding its levels, nobody knows which rows a page of a list holds.
        if !rows.are_all_wanted() && rows.leaf.is_repeated() {
            self.waiting.push_chunk(chunk, rows, codecs)?;
            return Ok(1.0);
        }
        self.push_stretches(source, trust, codecs)
    }

    fn takes_all_pages(&self, source: OpenChunk) -> bool {
        let is_required = source.rows.leaf.max_definition == 0;
        source.chunk.pages.iter().all(|page| {
            let fits = self.allowed.copies(source, page) || (is_required && self.allowed.wraps(source, page));
            let is_one_of_many_short = source.chunk.pages.len() > 2 && is_short(page.entries, page);
            fits && !page.is_dictionary() && !page.has_indices() && !is_one_of_many_short
        })
    }

    fn push_all_pages(&mut self, source: OpenChunk, trust: Trust, codecs: &mut Codecs) -> Result<()> {
        let summary = check_kept(source, 0, trust, self.allowed, codecs)?;
        self.encode_waiting(codecs)?;
        self.assembly.add_summary(&summary);
        for page in &source.chunk.pages {
            let mut full = Levels::new(self.waiting.leaf());
            full.push_full(page.entries);
            let carried = self.carry(source, page, &full, trust)?;
            self.assembly.push_page(carried, codecs)?;
        }
        Ok(())
    }

    /// Whether the values of each page that is kept have been validated by then.
    fn validates_all(&self, trust: Trust) -> bool {
        !self.allowed.unchecked_pages || trust == Trust::Nothing
    }

    /// The page as a data page of the output, where `allowed` copies or wraps it. Its checks must have been made.
    fn carry(&self, source: OpenChunk, page: &Page, levels: &Levels, trust: Trust) -> Result<Page> {
        let mut carried = match page.compressed_values(source.rows.leaf, source.chunk.codec) {
            _ if !page.is_dictionary() && self.allowed.copies(source, page) => page.clone(),
            Some(values) => values.with_levels(levels)?,
            None => return Err(Error::Internal("a page that was to be carried over has its levels within".into())),
        };
        carried.is_checked |= self.validates_all(trust);
        Ok(carried)
    }

    fn push_stretches(&mut self, source: OpenChunk, trust: Trust, codecs: &mut Codecs) -> Result<f64> {
        source.check_counts()?;
        let is_whole = source.rows.are_all_wanted();
        let mut total = LevelCounts::default();
        let mut wanted_entries = 0;
        let mut carried_entries = 0;
        for stretch in Stretch::all_of(source.chunk) {
            let wanted = if is_whole { vec![stretch.entries.clone()] } else { stretch.clip(source.rows.wanted) };
            let count: u64 = wanted.iter().map(|range| range.end - range.start).sum();
            wanted_entries += count;
            if count < stretch.entries.end - stretch.entries.start {
                self.waiting.push_flat_rows(source, stretch.pages, stretch.entries.start, &wanted, codecs)?;
                continue;
            }
            let mut carried = None;
            if let Some(page) = self.page_with_values_of(source, &stretch) {
                carried = self.push_carried(source, &stretch, page, trust, codecs)?;
            }
            match carried {
                Some(tally) => {
                    total.add(tally);
                    carried_entries += count;
                }
                None => total.add(self.waiting.push_pages(source, stretch.pages, codecs)?),
            }
        }
        if is_whole {
            total.expect_rows(source.rows.count)?;
        }
        Ok(1.0 - carried_entries as f64 / wanted_entries.max(1) as f64)
    }

    /// The page that can be carried over if it holds just the values of the stretch, in their order. Many writers
    /// begin every column with a dictionary. For unique values, that is such a page.
    fn page_with_values_of<'a>(&self, source: OpenChunk<'a>, stretch: &Stretch<'a>) -> Option<&'a Page> {
        let entries = (stretch.entries.end - stretch.entries.start) as usize;
        let mut page = &stretch.pages[0];
        let fits;
        if page.has_indices() {
            page = source.chunk.dictionary()?;
            fits = self.allowed.wraps(source, page) && page.entries <= entries;
        } else {
            fits = self.allowed.copies(source, page) || self.allowed.wraps(source, page);
        }
        if fits && !is_short(entries, page) { Some(page) } else { None }
    }

    /// Appends the stretch as this page. `None` if it is a dictionary that does not have the values in their order.
    fn push_carried(
        &mut self,
        source: OpenChunk,
        stretch: &Stretch,
        page: &Page,
        trust: Trust,
        codecs: &mut Codecs,
    ) -> Result<Option<LevelCounts>> {
        let leaf = self.waiting.leaf();
        let mut levels = Levels::new(leaf);
        // Decoding validates too.
        let allowed =
            Allowed { unchecked_pages: self.allowed.unchecked_pages || trust == Trust::Nothing, ..self.allowed };
        let Some(tally) = stretch.read_levels(source, allowed, &mut levels, codecs)? else { return Ok(None) };
        let summary = if trust == Trust::Nothing {
            self.inspected.start(leaf);
            self.inspected.push_pages(source, stretch.pages, codecs)?;
            self.inspected.summary()
        } else {
            page.check_checksum()?;
            if page.is_dictionary() {
                check_value_bytes(source.rows.leaf, page, page.uncompressed_size, tally.values, trust)?;
                if allowed.needs_validating(page) {
                    page.validate_dictionary(source.rows.leaf, source.chunk.codec, codecs)?;
                }
            }
            let mut summary = Summary { entries: tally.entries as u64, ..source.chunk.summary.clone() };
            summary.recount(leaf, tally.values);
            summary
        };
        self.encode_waiting(codecs)?;
        self.assembly.add_summary(&summary);
        let carried = self.carry(source, page, &levels, trust)?;
        self.assembly.push_page(carried, codecs)?;
        Ok(Some(tally))
    }
}

fn is_short(entries: usize, page: &Page) -> bool {
    entries < SHORT_PAGE_ENTRIES && page.uncompressed_size < SHORT_PAGE_BYTES
}

/// Whether a value comes twice on average. Otherwise indices only add bytes, and work for each scan.
fn has_useful_dictionary(chunk: &Chunk) -> bool {
    chunk.dictionary().is_some_and(|page| page.entries <= (chunk.entries() / 2).max(1))
}
