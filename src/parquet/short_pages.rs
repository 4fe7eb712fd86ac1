//! Joins short pages of indices. DuckDB scans a vector that lies within one such page without looking up its values,
//! and one that spans two pages it cannot.

use super::page::{Page, PageKind, encoding};
use super::unpack::{Unpacked, put_levels, read_levels};
use super::{Codecs, Leaf, damaged, rle};
use crate::model::Result;

/// Entries of a joined page.
const FULL: usize = 1 << 18;

/// Whether joining a page saves scans more than it costs. Strings are dearer to look up than numbers.
pub fn is_short(leaf: Leaf, page: &Page) -> bool {
    page.entries < if leaf.width == 0 { 1 << 16 } else { 1 << 14 }
}

#[derive(Default)]
pub struct ShortPages {
    repetition: Vec<u8>,
    definition: Vec<u8>,
    indices: Vec<u32>,
}

impl ShortPages {
    /// `translation` has the new index for each of the page's.
    pub fn push(&mut self, leaf: Leaf, entries: usize, parts: &Unpacked, translation: &[u32]) -> Result<()> {
        if leaf.max_repetition > 0 {
            read_levels(parts.repetition, leaf.max_repetition, entries, &mut self.repetition)?;
        }
        read_levels(parts.definition, leaf.max_definition, entries, &mut self.definition)?;
        let ((width, runs), present) = (parts.indices(), parts.count_values(leaf, entries)?);
        let translate = |index: u32| translation.get(index as usize).copied().unwrap_or_default();
        let largest = rle::decode(runs, width, present, &mut self.indices, translate)?;
        if present > 0 && largest as usize >= translation.len() {
            return Err(damaged("an index into a dictionary"));
        }
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.definition.len() >= FULL
    }

    /// One page of all that was pushed, with indices of this width.
    pub fn take(&mut self, leaf: Leaf, width: u8, codecs: &mut Codecs, out: &mut Vec<u8>) -> Result<Option<Page>> {
        let entries = self.definition.len();
        if entries == 0 {
            return Ok(None);
        }
        out.clear();
        put_levels(out, leaf.max_repetition, &self.repetition);
        put_levels(out, leaf.max_definition, &self.definition);
        out.push(width);
        rle::encode(out, width, &self.indices);
        self.repetition.clear();
        self.definition.clear();
        self.indices.clear();
        codecs.page(PageKind::Data { rle_levels: true }, entries, encoding::RLE_DICTIONARY, out).map(Some)
    }
}
