//! Opens a page into its levels and its values.

use std::mem;

use parquet::basic::CompressionCodec;

use super::codec::{Codec, Codecs};
use super::page::{HeaderV2, Page, PageKind};
use super::snappy_reader;
use crate::model::{Error, Result};
use crate::parquet::cursor::{Cursor, damaged};
use crate::parquet::encoding::rle::Runs;
use crate::parquet::encoding::{EncodedLevels, LevelCounts, Values, ids};
use crate::parquet::leaf::Leaf;

const LEVELS: &str = "the start of a page";
/// What is damaged where an index lies beyond its dictionary.
pub const INDEX: &str = "an index into a dictionary";

/// The parts of a data page, each still encoded.
pub struct Unpacked<'a> {
    pub levels: EncodedLevels<'a>,
    pub values: &'a [u8],
}

impl<'a> Unpacked<'a> {
    /// The `count` values of a page of indices.
    pub fn indices(&self, count: usize) -> Runs<'a> {
        match self.values {
            [width, bytes @ ..] => Runs { bytes, width: *width, count },
            [] => Runs { bytes: &[], width: 0, count },
        }
    }
}

impl Page {
    pub(in crate::parquet) fn unpack<'a>(
        &'a self,
        leaf: Leaf,
        codec: Codec,
        codecs: &mut Codecs,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Unpacked<'a>> {
        self.check_checksum()?;
        let PageKind::DataV2(header) = self.kind else {
            return self.split_v1(leaf, codecs.decompress(codec, &self.body, self.uncompressed_size, buffer)?);
        };
        let mut parts = self.split_v2(header)?;
        let codec = if header.compressed { codec } else { Codec(CompressionCodec::UNCOMPRESSED) };
        parts.values = codecs.decompress(codec, parts.values, self.uncompressed_size - header.level_bytes(), buffer)?;
        Ok(parts)
    }

    /// Whether `levels` costs next to nothing.
    pub(in crate::parquet) fn has_levels_at_hand(&self, leaf: Leaf, codec: Codec) -> bool {
        leaf.max_definition == 0
            || matches!(self.kind, PageKind::DataV2(_))
            || matches!(codec.0, CompressionCodec::SNAPPY | CompressionCodec::UNCOMPRESSED)
    }

    /// Reads the levels, and decompresses no more than it must for that.
    pub(in crate::parquet) fn levels<'a>(
        &'a self,
        leaf: Leaf,
        codec: Codec,
        codecs: &mut Codecs,
        buffer: &'a mut Vec<u8>,
    ) -> Result<EncodedLevels<'a>> {
        if !self.has_levels_at_hand(leaf, codec) {
            return Ok(self.unpack(leaf, codec, codecs, buffer)?.levels);
        }
        self.check_checksum()?;
        let parts = match self.kind {
            PageKind::DataV2(header) => self.split_v2(header)?,
            _ if leaf.max_definition == 0 => self.split_v1(leaf, &[])?,
            _ if codec.0 == CompressionCodec::SNAPPY => {
                let mut end = 0;
                for _ in 0..1 + usize::from(leaf.is_repeated()) {
                    snappy_reader::read_start(&self.body, self.uncompressed_size, end + 4, buffer)?;
                    end += 4 + Cursor::new(&buffer[end..], LEVELS).length()?;
                }
                snappy_reader::read_start(&self.body, self.uncompressed_size, end, buffer)?;
                self.split_v1(leaf, buffer)?
            }
            _ => self.split_v1(leaf, codecs.decompress(codec, &self.body, self.uncompressed_size, buffer)?)?,
        };
        Ok(parts.levels)
    }

    /// As `levels`, with their counts, for a page of values. It refuses one whose values DuckDB could not read.
    pub(in crate::parquet) fn validate<'a>(
        &'a self,
        leaf: Leaf,
        codec: Codec,
        codecs: &mut Codecs,
        buffer: &'a mut Vec<u8>,
    ) -> Result<(EncodedLevels<'a>, LevelCounts)> {
        // A Snappy stream can be validated without producing its bytes.
        let needs_no_values = self.encoding == ids::PLAIN && leaf.takes_any_bytes();
        if needs_no_values && codec.0 == CompressionCodec::SNAPPY && self.kind == PageKind::DATA {
            let levels = self.levels(leaf, codec, codecs, buffer)?;
            let tally = levels.tally(leaf)?;
            snappy_reader::check(&self.body, self.uncompressed_size)?;
            if self.value_bytes(leaf, levels) < leaf.plain_bytes(tally.values) {
                return Err(damaged("a page's count of values"));
            }
            return Ok((levels, tally));
        }
        let parts = self.unpack(leaf, codec, codecs, buffer)?;
        let tally = parts.levels.tally(leaf)?;
        codecs.spare_values.check(leaf, self.encoding, parts.values, tally.values)?;
        Ok((parts.levels, tally))
    }

    /// `validate` for a dictionary, which is a page of plain values without levels.
    pub(in crate::parquet) fn validate_dictionary(&self, leaf: Leaf, codec: Codec, codecs: &mut Codecs) -> Result<()> {
        let mut buffer = mem::take(&mut codecs.spare);
        let page = Self { kind: PageKind::DATA, encoding: ids::PLAIN, ..self.clone() };
        page.validate(Leaf { max_definition: 0, max_repetition: 0, ..leaf }, codec, codecs, &mut buffer)?;
        codecs.spare = buffer;
        Ok(())
    }

    /// The bytes that its values take once they are decompressed.
    pub(in crate::parquet) fn value_bytes(&self, leaf: Leaf, levels: EncodedLevels) -> usize {
        let mut level_bytes = levels.repetition.len() + levels.definition.len();
        if matches!(self.kind, PageKind::Data { .. }) {
            level_bytes += 4 * (usize::from(leaf.is_repeated()) + usize::from(leaf.max_definition > 0));
        }
        self.uncompressed_size.saturating_sub(level_bytes)
    }

    fn split_v1<'a>(&self, leaf: Leaf, plain: &'a [u8]) -> Result<Unpacked<'a>> {
        if leaf.max_definition > 0 && self.kind != PageKind::DATA {
            return Err(Error::format("its levels are not run-length encoded"));
        }
        let mut cursor = Cursor::new(plain, LEVELS);
        let repetition = if leaf.is_repeated() { cursor.counted()? } else { &[] };
        let definition = if leaf.max_definition > 0 { cursor.counted()? } else { &[] };
        Ok(Unpacked { levels: EncodedLevels { entries: self.entries, repetition, definition }, values: cursor.rest })
    }

    /// The values are left as they are stored.
    fn split_v2(&self, header: HeaderV2) -> Result<Unpacked<'_>> {
        let mut cursor = Cursor::new(&self.body, LEVELS);
        cursor.require(header.level_bytes() <= self.uncompressed_size)?;
        let repetition = cursor.take(header.repetition_bytes)?;
        let definition = cursor.take(header.definition_bytes)?;
        Ok(Unpacked { levels: EncodedLevels { entries: self.entries, repetition, definition }, values: cursor.rest })
    }

    /// Appends the values of a dictionary page.
    pub(in crate::parquet) fn read_dictionary(
        &self,
        leaf: Leaf,
        codec: Codec,
        codecs: &mut Codecs,
        buffer: &mut Vec<u8>,
        values: &mut Values,
    ) -> Result<()> {
        self.check_checksum()?;
        if !matches!(self.encoding, ids::PLAIN | ids::PLAIN_DICTIONARY) {
            return Err(damaged("a dictionary's header"));
        }
        let plain = codecs.decompress(codec, &self.body, self.uncompressed_size, buffer)?;
        values.decode(leaf, ids::PLAIN, plain, self.entries)
    }
}
