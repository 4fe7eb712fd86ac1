//! Where the pages of a chunk lie, and which rows they hold. With it, each part of a large row group reads and decodes
//! only its own pages.

use std::ops::Range;

use bytes::Bytes;

use super::chunk::Chunk;
use crate::model::Result;
use crate::parquet::crypto::Cipher;
use crate::parquet::encoding::LevelCounts;
use crate::parquet::leaf::Leaf;
use crate::parquet::pages::{Codec, Codecs, Page, PageReader, read_pages};

/// The start of a page that begins with a row, or the end of the chunk.
#[derive(Clone, Copy)]
struct Border {
    byte: u64,
    row: u64,
    entry: u64,
}

pub struct PageMap {
    /// The chunk without its pages. A dictionary lies before the first border.
    head: Chunk,
    borders: Vec<Border>,
}

/// Data pages that follow each other, and hold whole rows. All is counted from the start of the chunk.
pub struct Excerpt {
    bytes: Range<u64>,
    pub rows: Range<u64>,
    entries: u64,
}

impl PageMap {
    /// `head` has the chunk's codec and summary, and `bytes` all its pages.
    pub fn new(mut head: Chunk, bytes: &Bytes, leaf: Leaf, rows: u64, cipher: Option<&Cipher>) -> Result<Self> {
        let mut codecs = Codecs::new(Codec::default(), 0);
        let mut buffer = Vec::new();
        let mut reader = PageReader::new(bytes, head.summary.entries, cipher);
        let mut borders = Vec::new();
        let mut total = LevelCounts::default();
        loop {
            let border = Border { byte: reader.offset(), row: total.rows as u64, entry: total.entries as u64 };
            let Some(page) = reader.next_page()? else {
                borders.push(border);
                break;
            };
            if page.is_dictionary() {
                continue;
            }
            let mut tally = LevelCounts { entries: page.entries, rows: page.entries, ..LevelCounts::default() };
            if leaf.is_repeated() {
                tally = page.levels(leaf, head.codec, &mut codecs, &mut buffer)?.tally(leaf)?;
            }
            if !tally.continues_a_row {
                borders.push(border);
            }
            total.add(tally);
        }
        total.expect_rows(rows)?;
        head.is_excerpt = true;
        Ok(Self { head, borders })
    }

    /// The fewest pages that hold these rows of the chunk.
    pub fn excerpt(&self, rows: Range<u64>) -> Excerpt {
        let first = self.borders[self.borders.partition_point(|border| border.row <= rows.start) - 1];
        let end = self.borders[self.borders.partition_point(|border| border.row < rows.end)];
        Excerpt { bytes: first.byte..end.byte, rows: first.row..end.row, entries: end.entry - first.entry }
    }

    /// The excerpt as a chunk of its own. `read` gives any bytes of the whole chunk.
    pub fn chunk(
        &self,
        excerpt: &Excerpt,
        cipher: Option<&Cipher>,
        read: impl Fn(Range<u64>) -> Result<Bytes>,
    ) -> Result<Chunk> {
        let mut pages = read_pages(&read(excerpt.bytes.clone())?, excerpt.entries, cipher)?;
        let dictionary = 0..self.borders[0].byte;
        if !dictionary.is_empty() && pages.iter().any(Page::has_indices) {
            let first_page = PageReader::new(&read(dictionary)?, 1, cipher).next_page()?;
            pages.splice(0..0, first_page);
        }
        Ok(Chunk { pages, ..self.head.clone() })
    }
}
