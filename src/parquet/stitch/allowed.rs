//! Which pages of an input may enter an output without being decoded and encoded again.

use crate::parquet::decoded::OpenChunk;
use crate::parquet::encoding::ids;
use crate::parquet::pages::{Codec, Page, PageKind};

/// What an output may hold beyond the pages that we encode ourselves.
#[derive(Clone, Copy, Debug)]
pub struct Allowed {
    pub codec: Codec,
    /// The encodings of Parquet's version 2 that DuckDB writes too.
    pub later_encodings: bool,
    pub v2_pages: bool,
    /// Pages whose values nobody has validated. They get no checksum from us.
    pub unchecked_pages: bool,
}

impl Allowed {
    fn has_encoding_of(&self, page: &Page) -> bool {
        match page.encoding {
            ids::PLAIN | ids::PLAIN_DICTIONARY | ids::RLE_DICTIONARY => true,
            ids::RLE | ids::DELTA_BINARY_PACKED | ids::DELTA_LENGTH_BYTE_ARRAY | ids::BYTE_STREAM_SPLIT => {
                self.later_encodings
            }
            _ => false,
        }
    }

    /// Whether the page's values must be validated before it is taken.
    pub(super) fn needs_validating(&self, page: &Page) -> bool {
        !self.unchecked_pages && !page.is_checked
    }

    /// Whether the page can be taken byte for byte.
    pub(super) fn copies(&self, source: OpenChunk, page: &Page) -> bool {
        let fits = match page.kind {
            PageKind::Dictionary => true,
            PageKind::Data { rle_levels } => rle_levels || source.rows.leaf.max_definition == 0,
            // More readers know version 1, and with these codecs the change costs nothing.
            PageKind::DataV2(_) => self.v2_pages && !self.codec.takes_prefix(),
        };
        fits && source.chunk.codec == self.codec && source.rows.levels.is_none() && self.has_encoding_of(page)
    }

    /// Whether the page's values can stay compressed behind new levels.
    pub(super) fn wraps(&self, source: OpenChunk, page: &Page) -> bool {
        let leaf = source.rows.leaf;
        let takes_levels = self.codec.takes_prefix() || (self.v2_pages && !leaf.is_repeated());
        takes_levels
            && source.chunk.codec == self.codec
            && self.has_encoding_of(page)
            && page.compressed_values(leaf, self.codec).is_some()
    }
}
