//! Puts new levels before values that stay compressed. So the pages of a REQUIRED column become those of an OPTIONAL
//! one, and a dictionary whose values are each used once, in their order, becomes a data page.

use parquet::basic::CompressionCodec;

use super::codec::Codec;
use super::page::{HeaderV2, Page, PageKind};
use super::snappy;
use crate::model::Result;
use crate::parquet::encoding::{Levels, ids};
use crate::parquet::leaf::Leaf;

/// Values that were compressed without their levels.
pub struct CompressedValues<'a> {
    codec: Codec,
    page: &'a Page,
    body: &'a [u8],
    size: usize,
}

impl Codec {
    /// Whether bytes can be put before a compressed stream. With other codecs, new levels need a page of version 2.
    pub(in crate::parquet) fn takes_prefix(self) -> bool {
        matches!(self.0, CompressionCodec::SNAPPY | CompressionCodec::UNCOMPRESSED)
    }
}

impl Page {
    /// `None` where the levels are compressed with the values.
    pub(in crate::parquet) fn compressed_values(&self, leaf: Leaf, codec: Codec) -> Option<CompressedValues<'_>> {
        let level_bytes = match self.kind {
            PageKind::Dictionary => 0,
            PageKind::Data { .. } if leaf.max_definition == 0 => 0,
            PageKind::DataV2(header) if header.compressed || codec.0 == CompressionCodec::UNCOMPRESSED => {
                header.level_bytes()
            }
            _ => return None,
        };
        Some(CompressedValues {
            codec,
            page: self,
            body: self.body.get(level_bytes..)?,
            size: self.uncompressed_size.checked_sub(level_bytes).filter(|&size| size > 0)?,
        })
    }
}

impl CompressedValues<'_> {
    /// A data page of these values. Unless the codec takes a prefix, the column must be flat.
    pub fn with_levels(&self, levels: &Levels) -> Result<Page> {
        let all = 0..levels.entries;
        let mut prefix = Vec::new();
        let mut kind = PageKind::DATA;
        if self.codec.takes_prefix() {
            levels.put(all, &mut prefix);
        } else {
            levels.put_definitions(all.clone(), &mut prefix);
            kind = PageKind::DataV2(HeaderV2 {
                nulls: levels.entries - levels.count_values(all),
                rows: levels.entries,
                repetition_bytes: 0,
                definition_bytes: prefix.len(),
                compressed: true,
            });
        }
        let uncompressed_size = prefix.len() + self.size;
        let mut body = self.body;
        if self.codec.0 == CompressionCodec::SNAPPY {
            prefix = snappy::start_with(&prefix, self.size);
            body = snappy::elements(body, self.size)?;
        }
        let mut page = Page {
            kind,
            entries: levels.entries,
            encoding: if self.page.is_dictionary() { ids::PLAIN } else { self.page.encoding },
            uncompressed_size,
            prefix,
            body: self.page.body.slice_ref(body),
            checksum: None,
            is_checked: self.page.is_checked,
        };
        if self.page.checksum.is_some() {
            page.checksum = Some(page.computed_checksum());
        }
        Ok(page)
    }
}
