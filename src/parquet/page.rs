//! Pages and their headers.

use bytes::Bytes;

use super::thrift::{Cursor, I32, STRUCT, TRUE, put_signed};
use super::{Cipher, damaged};
use crate::model::size::show;
use crate::model::{Error, Result};

/// The most bytes of one page once it is decompressed.
pub const MAX_PAGE_BYTES: usize = 1 << 30;

/// The ids of Parquet's encodings.
pub mod encoding {
    pub const PLAIN: usize = 0;
    pub const PLAIN_DICTIONARY: usize = 2;
    pub const RLE: usize = 3;
    pub const DELTA_BINARY_PACKED: usize = 5;
    pub const DELTA_LENGTH_BYTE_ARRAY: usize = 6;
    pub const DELTA_BYTE_ARRAY: usize = 7;
    pub const RLE_DICTIONARY: usize = 8;
    pub const BYTE_STREAM_SPLIT: usize = 9;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PageKind {
    Dictionary,
    /// `rle_levels` is false for the levels' encoding of Parquet's first years.
    Data {
        rle_levels: bool,
    },
    /// Its levels come first, and are not compressed.
    DataV2 {
        repetition_bytes: usize,
        definition_bytes: usize,
        compressed: bool,
    },
}

impl PageKind {
    /// The data pages that we write.
    pub const DATA: Self = Self::Data { rle_levels: true };
}

#[derive(Clone, Debug)]
pub struct Page {
    pub kind: PageKind,
    /// Values, NULLs and empty lists included.
    pub entries: usize,
    pub encoding: usize,
    pub uncompressed_size: usize,
    pub body: Bytes,
}

impl Page {
    pub fn is_dictionary(&self) -> bool {
        self.kind == PageKind::Dictionary
    }

    pub fn has_indices(&self) -> bool {
        !self.is_dictionary() && matches!(self.encoding, encoding::PLAIN_DICTIONARY | encoding::RLE_DICTIONARY)
    }

    /// Writes the header of a dictionary page or of a data page of version 1.
    pub fn put_header(&self, out: &mut Vec<u8>) {
        let put = |out: &mut Vec<u8>, numbers: &[usize]| {
            for &number in numbers {
                out.push(1 << 4 | I32);
                put_signed(out, number as i64);
            }
        };
        let (kind, step, fields) = if self.is_dictionary() { (2, 4, 2) } else { (0, 2, 4) };
        put(out, &[kind, self.uncompressed_size, self.body.len()]);
        out.push(step << 4 | STRUCT);
        put(out, &[self.entries, self.encoding, encoding::RLE, encoding::RLE][..fields]);
        out.extend([0, 0]);
    }
}

/// Gives the page without its body, and the body's length.
fn read_header(cursor: &mut Cursor) -> Result<(Page, usize)> {
    // The numbers of the header and of the struct within it, by field id.
    let (mut outer, mut inner, mut compressed) = ([usize::MAX; 4], [usize::MAX; 7], true);
    let number = |cursor: &mut Cursor, slots: &mut [usize], id: i64, kind| match slots.get_mut(id as usize) {
        Some(slot) if kind == I32 => cursor.size().map(|size| *slot = size).map(|()| true),
        _ => Ok(false),
    };
    cursor.fields(|cursor, id, kind| match (id, kind) {
        (5 | 7 | 8, STRUCT) => {
            let read = cursor.fields(|cursor, id, kind| {
                compressed &= id != 7 || kind == TRUE;
                number(cursor, &mut inner, id, kind)
            });
            read.map(|()| true)
        }
        _ => number(cursor, &mut outer, id, kind),
    })?;
    let [_, kind, uncompressed_size, length] = outer;
    let (kind, encoding) = match kind {
        0 => (PageKind::Data { rle_levels: inner[3] == encoding::RLE }, inner[2]),
        2 => (PageKind::Dictionary, inner[2]),
        3 => (PageKind::DataV2 { definition_bytes: inner[5], repetition_bytes: inner[6], compressed }, inner[4]),
        _ => return Err(damaged("a page header")),
    };
    cursor.require(![uncompressed_size, length, inner[1]].contains(&usize::MAX))?;
    if uncompressed_size > MAX_PAGE_BYTES {
        let (size, limit) = (show(uncompressed_size as u64), show(MAX_PAGE_BYTES as u64));
        return Err(Error::format(format!("it has a page of {size}, and the limit is {limit}")));
    }
    Ok((Page { kind, entries: inner[1], encoding, uncompressed_size, body: Bytes::new() }, length))
}

/// Splits a column chunk, which the footer says has so many entries.
pub fn read_pages(chunk: &Bytes, mut entries: u64, cipher: Option<&Cipher>) -> Result<Vec<Page>> {
    let (mut cursor, mut pages) = (Cursor::new(chunk, "a page header"), Vec::with_capacity(2));
    while entries > 0 {
        let page = if let Some(cipher) = cipher {
            let (page, _) = read_header(&mut Cursor::new(&cipher.open(&mut cursor)?, "a page header"))?;
            Page { body: cipher.open(&mut cursor)?.into(), ..page }
        } else {
            let (page, length) = read_header(&mut cursor)?;
            Page { body: chunk.slice_ref(cursor.take(length)?), ..page }
        };
        if page.is_dictionary() {
            cursor.require(pages.is_empty())?;
        } else {
            entries = entries.checked_sub(page.entries as u64).ok_or_else(|| damaged("a page's count of values"))?;
        }
        pages.push(page);
    }
    Ok(pages)
}
