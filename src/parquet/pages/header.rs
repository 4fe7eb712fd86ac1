//! Reads and writes the headers of pages. The numbers of fields are those of `parquet.thrift`.

use bytes::Bytes;

use super::page::{HeaderV2, MAX_PAGE_BYTES, Page, PageKind};
use crate::model::size::show;
use crate::model::{Error, Result};
use crate::parquet::crypto::Cipher;
use crate::parquet::cursor::{Cursor, damaged};
use crate::parquet::encoding::ids;
use crate::parquet::thrift::{FALSE, Field, I32, STRUCT, StructWriter};

const PART: &str = "a page header";

const DATA_PAGE: usize = 0;
const INDEX_PAGE: usize = 1;
const DICTIONARY_PAGE: usize = 2;
const DATA_PAGE_V2: usize = 3;

/// The number of a page's type, and the field of the struct that belongs to it.
fn type_and_inner_id(kind: PageKind) -> (usize, u8) {
    match kind {
        PageKind::Data { .. } => (DATA_PAGE, 5),
        PageKind::Dictionary => (DICTIONARY_PAGE, 7),
        PageKind::DataV2(_) => (DATA_PAGE_V2, 8),
    }
}

/// The 32-bit integers of a struct, by the id of their field.
#[derive(Default)]
struct Integers([Option<i64>; 7]);

impl Integers {
    /// Reads the field's value if it is one of these integers, and else skips it.
    fn read(&mut self, cursor: &mut Cursor, field: Field) -> Result<()> {
        match self.0.get_mut(field.id as usize) {
            Some(slot) if field.kind == I32 => *slot = Some(cursor.signed()?),
            _ => cursor.skip(field.kind)?,
        }
        Ok(())
    }

    /// A field that must be there, and cannot be negative.
    fn size(&self, id: usize) -> Result<usize> {
        match self.0[id] {
            Some(number @ 0..=0x7fff_ffff) => Ok(number as usize),
            _ => Err(damaged(PART)),
        }
    }

    /// DuckDB refuses an unknown encoding even of levels that the page does not have.
    fn encoding(&self, id: usize) -> Result<usize> {
        match self.size(id)? {
            known @ (ids::PLAIN | ids::PLAIN_DICTIONARY..=ids::BYTE_STREAM_SPLIT) => Ok(known),
            other => Err(Error::format(format!("a page header names the unknown encoding {other}"))),
        }
    }
}

#[derive(Default)]
struct Header {
    outer: Integers,
    /// The field of the struct that belongs to the page's type, and that struct's integers.
    inner_id: u8,
    inner: Integers,
    /// Whether a page of version 2 says that its values are not compressed.
    is_stored: bool,
}

impl Header {
    fn read(cursor: &mut Cursor) -> Result<Self> {
        let mut header = Self::default();
        let mut field = Field::default();
        while cursor.next_field(&mut field)? {
            if field.kind != STRUCT || ![5, 7, 8].contains(&field.id) {
                header.outer.read(cursor, field)?;
                continue;
            }
            header.inner_id = field.id as u8;
            let mut inner = Field::default();
            while cursor.next_field(&mut inner)? {
                header.is_stored |= inner.id == 7 && inner.kind == FALSE;
                header.inner.read(cursor, inner)?;
            }
        }
        let size = header.outer.size(2)?;
        if size > MAX_PAGE_BYTES {
            let limit = show(MAX_PAGE_BYTES as u64);
            return Err(Error::format(format!("it has a page of {}, and the limit is {limit}", show(size as u64))));
        }
        Ok(header)
    }

    fn body_length(&self) -> Result<usize> {
        self.outer.size(3)
    }

    fn checksum(&self) -> Option<u32> {
        self.outer.0[4].map(|checksum| checksum as u32)
    }

    /// `None` for an index page, which the format allows and no reader uses.
    fn page(&self, body: Bytes, checksum: Option<u32>) -> Result<Option<Page>> {
        let inner = &self.inner;
        let kind = match self.outer.size(1)? {
            DATA_PAGE => {
                let (definition, _repetition) = (inner.encoding(3)?, inner.encoding(4)?);
                PageKind::Data { rle_levels: definition == ids::RLE }
            }
            INDEX_PAGE => return Ok(None),
            DICTIONARY_PAGE => PageKind::Dictionary,
            DATA_PAGE_V2 => PageKind::DataV2(HeaderV2 {
                nulls: inner.size(2)?,
                rows: inner.size(3)?,
                definition_bytes: inner.size(5)?,
                repetition_bytes: inner.size(6)?,
                compressed: !self.is_stored,
            }),
            _ => return Err(damaged(PART)),
        };
        if self.inner_id != type_and_inner_id(kind).1 {
            return Err(damaged(PART));
        }
        let encoding = inner.encoding(if matches!(kind, PageKind::DataV2(_)) { 4 } else { 2 })?;
        let uncompressed_size = self.outer.size(2)?;
        Ok(Some(Page {
            kind,
            entries: inner.size(1)?,
            encoding,
            uncompressed_size,
            prefix: Vec::new(),
            body,
            checksum,
            is_checked: false,
        }))
    }
}

/// Splits a column chunk, which the footer says has so many entries.
pub fn read_pages(chunk: &Bytes, entries: u64, cipher: Option<&Cipher>) -> Result<Vec<Page>> {
    let mut reader = PageReader::new(chunk, entries, cipher);
    let mut pages = Vec::with_capacity(2);
    while let Some(page) = reader.next_page()? {
        pages.push(page);
    }
    Ok(pages)
}

/// Gives a chunk's dictionary, and its data pages that are not empty.
pub struct PageReader<'a> {
    chunk: &'a Bytes,
    cursor: Cursor<'a>,
    cipher: Option<&'a Cipher>,
    entries_left: u64,
    is_at_first_page: bool,
}

impl<'a> PageReader<'a> {
    pub fn new(chunk: &'a Bytes, entries: u64, cipher: Option<&'a Cipher>) -> Self {
        Self { chunk, cursor: Cursor::new(chunk, PART), cipher, entries_left: entries, is_at_first_page: true }
    }

    /// The bytes of the chunk that were read.
    pub fn offset(&self) -> u64 {
        (self.chunk.len() - self.cursor.rest.len()) as u64
    }

    pub fn next_page(&mut self) -> Result<Option<Page>> {
        while self.entries_left > 0 {
            let page = match self.cipher {
                Some(cipher) => read_sealed_page(&mut self.cursor, cipher)?,
                None => read_page(&mut self.cursor, self.chunk)?,
            };
            let Some(page) = page else { continue };
            if page.is_dictionary() {
                self.cursor.require(self.is_at_first_page)?;
            } else if page.entries == 0 {
                continue;
            } else if page.entries as u64 > self.entries_left {
                return Err(damaged("a page's count of values"));
            } else {
                self.entries_left -= page.entries as u64;
            }
            self.is_at_first_page = false;
            return Ok(Some(page));
        }
        Ok(None)
    }
}

fn read_page(cursor: &mut Cursor, chunk: &Bytes) -> Result<Option<Page>> {
    let header = Header::read(cursor)?;
    let body = cursor.take(header.body_length()?)?;
    header.page(chunk.slice_ref(body), header.checksum())
}

/// The cipher's tag takes the place of a checksum.
fn read_sealed_page(cursor: &mut Cursor, cipher: &Cipher) -> Result<Option<Page>> {
    let header = Header::read(&mut Cursor::new(&cipher.open(cursor)?, PART))?;
    header.page(cipher.open(cursor)?.into(), None)
}

impl Page {
    /// No less than `put_header` writes.
    pub fn longest_header(&self) -> usize {
        if matches!(self.kind, PageKind::DataV2(_)) { 58 } else { 37 }
    }

    /// Levels are always named as run-length encoded, since no page with other levels is copied.
    pub fn put_header(&self, checksum: Option<u32>, out: &mut Vec<u8>) {
        let (page_type, inner_id) = type_and_inner_id(self.kind);
        let mut outer = StructWriter::new(out);
        outer.integer(1, page_type as i32);
        outer.integer(2, self.uncompressed_size as i32);
        outer.integer(3, self.stored_size() as i32);
        if let Some(checksum) = checksum {
            outer.integer(4, checksum as i32);
        }
        let mut inner = outer.nested(inner_id);
        inner.integer(1, self.entries as i32);
        match self.kind {
            PageKind::Dictionary => inner.integer(2, self.encoding as i32),
            PageKind::Data { .. } => {
                inner.integer(2, self.encoding as i32);
                inner.integer(3, ids::RLE as i32);
                inner.integer(4, ids::RLE as i32);
            }
            PageKind::DataV2(header) => {
                inner.integer(2, header.nulls as i32);
                inner.integer(3, header.rows as i32);
                inner.integer(4, self.encoding as i32);
                inner.integer(5, header.definition_bytes as i32);
                inner.integer(6, header.repetition_bytes as i32);
                inner.boolean(7, header.compressed);
            }
        }
        inner.end();
        outer.end();
    }
}
