//! One leaf column of one row group.

use std::ops::Range;

use super::summary::Summary;
use crate::model::{Error, Result};
use crate::parquet::leaf::Leaf;
use crate::parquet::pages::{Codec, Page};

/// Decoding takes a few bytes for each entry, and a run of a few bytes can claim billions of entries. So beyond this
/// many, a chunk must have a stored byte for every `ENTRIES_PER_BYTE`.
const FREE_ENTRIES: usize = 1 << 26;
const ENTRIES_PER_BYTE: usize = 4096;

/// It is decrypted, but still compressed.
#[derive(Clone, Debug, Default)]
pub struct Chunk {
    /// The dictionary page comes first, if there is one.
    pub pages: Vec<Page>,
    pub codec: Codec,
    pub summary: Summary,
    /// The serialised bloom filter of a chunk that we built.
    pub bloom: Option<Vec<u8>>,
    /// Whether it is some pages of a larger chunk. Its summary and its dictionary then cover other rows too, which
    /// may be deleted ones, so neither may enter an output as it is.
    pub is_excerpt: bool,
}

/// Which rows of a chunk are wanted, and how they are to be read.
#[derive(Clone, Copy)]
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

impl Rows<'_> {
    pub fn wanted_count(&self) -> u64 {
        self.wanted.iter().map(|range| range.end - range.start).sum()
    }

    pub fn are_all_wanted(&self) -> bool {
        self.wanted_count() == self.count
    }
}

impl Chunk {
    pub fn bytes(&self) -> u64 {
        let pages: usize = self.pages.iter().map(Page::stored_size).sum();
        (pages + self.bloom.as_ref().map_or(0, Vec::len)) as u64
    }

    pub fn uncompressed_bytes(&self) -> u64 {
        self.pages.iter().map(|page| page.uncompressed_size as u64).sum()
    }

    pub fn dictionary(&self) -> Option<&Page> {
        self.pages.first().filter(|page| page.is_dictionary())
    }

    pub fn data_pages(&self) -> &[Page] {
        &self.pages[usize::from(self.dictionary().is_some())..]
    }

    pub fn entries(&self) -> usize {
        self.data_pages().iter().map(|page| page.entries).sum()
    }

    pub fn is_all_dictionary(&self) -> bool {
        self.data_pages().iter().all(Page::has_indices)
    }

    pub fn is_checked(&self) -> bool {
        self.pages.iter().all(|page| page.is_checked)
    }

    /// Notes that all its pages are intact and readable.
    pub fn set_checked(&mut self) {
        for page in &mut self.pages {
            page.is_checked = true;
        }
    }

    /// Its only error is a page that does not match its checksum.
    pub fn check_checksums(&self) -> Result<()> {
        self.pages.iter().try_for_each(Page::check_checksum)
    }

    /// Must come before its entries are decoded.
    pub(in crate::parquet) fn check_expansion(&self) -> Result<()> {
        let entries = self.entries();
        let bytes = self.bytes() as usize;
        if entries > FREE_ENTRIES && entries / ENTRIES_PER_BYTE > bytes {
            return Err(Error::format(format!(
                "a column claims {entries} values in {bytes} bytes, and the limit is {FREE_ENTRIES} values, \
                 or {ENTRIES_PER_BYTE} for each byte"
            )));
        }
        Ok(())
    }
}
