//! A page that is decrypted, but still compressed.

use bytes::Bytes;

use crate::model::{Error, Result};
use crate::parquet::encoding::ids;

/// The most bytes of one page once it is decompressed.
pub const MAX_PAGE_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PageKind {
    Dictionary,
    /// `rle_levels` is false for the levels' encoding of Parquet's first years.
    Data {
        rle_levels: bool,
    },
    DataV2(HeaderV2),
}

/// The levels of a data page of version 2 come first, and are not compressed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HeaderV2 {
    pub nulls: usize,
    pub rows: usize,
    pub repetition_bytes: usize,
    pub definition_bytes: usize,
    /// Whether its values are compressed.
    pub compressed: bool,
}

impl HeaderV2 {
    pub fn level_bytes(&self) -> usize {
        self.repetition_bytes + self.definition_bytes
    }
}

impl PageKind {
    /// The data pages that we encode.
    pub const DATA: Self = Self::Data { rle_levels: true };
}

#[derive(Clone, Debug)]
pub struct Page {
    pub kind: PageKind,
    /// Values, NULLs and empty lists included.
    pub entries: usize,
    pub encoding: usize,
    pub uncompressed_size: usize,
    /// Bytes that are written before the body, so that a body need not be copied to get new levels. Only a page
    /// that is ready to be written has any.
    pub prefix: Vec<u8>,
    pub body: Bytes,
    /// The CRC-32 of the stored bytes, where the writer gave one.
    pub checksum: Option<u32>,
    /// Whether it is known to be intact and readable: we have encoded or validated it, now or in an earlier rewrite.
    /// Only such a page is given a checksum.
    pub is_checked: bool,
}

impl Page {
    /// One that we have compressed ourselves.
    pub(super) fn new(
        kind: PageKind,
        entries: usize,
        encoding: usize,
        uncompressed_size: usize,
        body: Vec<u8>,
    ) -> Self {
        Self {
            kind,
            entries,
            encoding,
            uncompressed_size,
            prefix: Vec::new(),
            body: body.into(),
            checksum: None,
            is_checked: true,
        }
    }

    /// Whatever opens or copies a page calls this first.
    pub fn check_checksum(&self) -> Result<()> {
        if !self.is_checked && self.checksum.is_some_and(|checksum| checksum != self.computed_checksum()) {
            return Err(Error::format("a page is damaged: it does not match its checksum"));
        }
        Ok(())
    }

    /// The checksum that it is written with. Another writer's stays on a page that was not checked.
    pub fn checksum_to_write(&self) -> Option<u32> {
        self.checksum.or_else(|| self.is_checked.then(|| self.computed_checksum()))
    }

    pub(in crate::parquet) fn computed_checksum(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&self.prefix);
        hasher.update(&self.body);
        hasher.finalize()
    }

    pub fn stored_size(&self) -> usize {
        self.prefix.len() + self.body.len()
    }

    pub fn is_dictionary(&self) -> bool {
        self.kind == PageKind::Dictionary
    }

    pub fn has_indices(&self) -> bool {
        !self.is_dictionary() && matches!(self.encoding, ids::PLAIN_DICTIONARY | ids::RLE_DICTIONARY)
    }
}
