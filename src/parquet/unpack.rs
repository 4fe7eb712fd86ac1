//! Opens a page into its levels and its values.

use super::page::{Page, PageKind, encoding};
use super::rle::{self, Run};
use super::thrift::Cursor;
use super::values::Values;
use super::{Codec, Codecs, Leaf, damaged};
use crate::model::{Error, Result};

/// The three parts of a data page, each still encoded.
pub struct Unpacked<'a> {
    pub repetition: &'a [u8],
    pub definition: &'a [u8],
    pub values: &'a [u8],
}

impl Page {
    pub(super) fn unpack<'a>(
        &'a self,
        leaf: Leaf,
        codec: Codec,
        codecs: &mut Codecs,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Unpacked<'a>> {
        if let PageKind::DataV2 { repetition_bytes, definition_bytes, compressed } = self.kind {
            let mut cursor = Cursor::new(&self.body, "a page's levels");
            let (repetition, definition) = (cursor.take(repetition_bytes)?, cursor.take(definition_bytes)?);
            let size = self.uncompressed_size.saturating_sub(repetition_bytes + definition_bytes);
            let values = if compressed { codecs.decompress(codec, cursor.rest, size, buffer)? } else { cursor.rest };
            return Ok(Unpacked { repetition, definition, values });
        }
        if leaf.max_definition > 0 && self.kind != (PageKind::Data { rle_levels: true }) {
            return Err(Error::format("its levels are not run-length encoded"));
        }
        let mut cursor =
            Cursor::new(codecs.decompress(codec, &self.body, self.uncompressed_size, buffer)?, "a page's levels");
        let mut levels = |max: u8| if max > 0 { cursor.counted() } else { Ok(&[][..]) };
        let (repetition, definition) = (levels(leaf.max_repetition)?, levels(leaf.max_definition)?);
        Ok(Unpacked { repetition, definition, values: cursor.rest })
    }

    /// Appends the values of a dictionary page.
    pub(super) fn read_dictionary(
        &self,
        leaf: Leaf,
        codec: Codec,
        codecs: &mut Codecs,
        buffer: &mut Vec<u8>,
        values: &mut Values,
    ) -> Result<()> {
        values.decode(
            leaf,
            encoding::PLAIN,
            codecs.decompress(codec, &self.body, self.uncompressed_size, buffer)?,
            self.entries,
        )
    }
}

impl Unpacked<'_> {
    /// How many of the page's entries have a value.
    pub fn count_values(&self, leaf: Leaf, entries: usize) -> Result<usize> {
        let (max, mut present) = (u32::from(leaf.max_definition), 0);
        if max == 0 {
            return Ok(entries);
        }
        rle::read(self.definition, rle::bit_width(max), entries, |run| {
            present += match run {
                Run::Same { value, count } => usize::from(value == max) * count,
                Run::Mixed(levels) => levels.iter().map(|&level| u32::from(level == max)).sum::<u32>() as usize,
            };
            Ok(())
        })?;
        Ok(present)
    }

    /// The width and the runs of a page of indices.
    pub fn indices(&self) -> (u8, &[u8]) {
        self.values.split_first().map_or((0, &[]), |(&width, runs)| (width, runs))
    }
}

/// Appends a page's levels. Where the highest is zero, the page has none and they are all zero.
pub fn read_levels(bytes: &[u8], max: u8, entries: usize, out: &mut Vec<u8>) -> Result<()> {
    if max == 0 {
        out.resize(out.len() + entries, 0);
    } else if rle::decode(bytes, rle::bit_width(max.into()), entries, out, |level| level as u8)? > max.into() {
        return Err(damaged("a page's levels"));
    }
    Ok(())
}

pub fn count_level(levels: &[u8], wanted: u8) -> usize {
    // A narrow sum is vectorised.
    levels.chunks(255).map(|part| part.iter().fold(0u8, |sum, &level| sum + u8::from(level == wanted)) as usize).sum()
}

/// Appends the definition levels of entries that all have a value.
pub fn put_full_levels(out: &mut Vec<u8>, max: u8, entries: usize) {
    if max > 0 {
        let start = out.len();
        out.extend([0; 4]);
        rle::put_same(out, rle::bit_width(max.into()), max.into(), entries);
        out[start] = (out.len() - start - 4) as u8;
    }
}

pub fn put_levels(out: &mut Vec<u8>, max: u8, levels: &[u8]) {
    if max > 0 {
        let start = out.len();
        out.extend([0; 4]);
        rle::encode(out, rle::bit_width(max.into()), levels);
        let length = (out.len() - start - 4) as u32;
        out[start..start + 4].copy_from_slice(&length.to_le_bytes());
    }
}
