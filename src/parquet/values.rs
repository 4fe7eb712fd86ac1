//! Values of one physical type, kept in their plain encoding so that runs of them move as one copy.

use std::ops::Range;

use parquet::basic::Type as Physical;

use super::page::encoding;
use super::thrift::Cursor;
use super::{Leaf, delta, rle};
use crate::model::{Error, Result};

#[derive(Clone, Debug)]
pub struct Values {
    /// Zero for byte arrays, each of which follows its length.
    pub width: usize,
    pub bytes: Vec<u8>,
    /// Where each byte array begins, and where the last one ends.
    starts: Vec<usize>,
}

/// A value of at most eight bytes as a number, without its sign.
pub fn word(value: &[u8]) -> u64 {
    match *value {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => value.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

impl Values {
    pub fn new(width: usize) -> Self {
        Self { width, bytes: Vec::new(), starts: Vec::new() }
    }

    /// Empties it for another type, and keeps its memory.
    pub fn reset(&mut self, width: usize) {
        self.width = width;
        self.bytes.clear();
        self.starts.clear();
    }

    pub fn len(&self) -> usize {
        self.bytes.len().checked_div(self.width).unwrap_or(self.starts.len())
    }

    pub fn plain(&self, range: Range<usize>) -> &[u8] {
        let start = |n: usize| {
            if self.width > 0 { n * self.width } else { self.starts.get(n).copied().unwrap_or(self.bytes.len()) }
        };
        &self.bytes[start(range.start)..start(range.end)]
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.plain(index..index + 1)[if self.width == 0 { 4 } else { 0 }..]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn push(&mut self, value: &[u8]) {
        if self.width == 0 {
            self.starts.push(self.bytes.len());
            self.bytes.extend((value.len() as u32).to_le_bytes());
        }
        self.bytes.extend_from_slice(value);
    }

    pub fn push_range(&mut self, other: &Self, range: Range<usize>) {
        if self.width == 0 {
            let (base, first) = (self.bytes.len(), other.starts[range.start]);
            self.starts.extend(other.starts[range.clone()].iter().map(|start| start - first + base));
        }
        self.bytes.extend_from_slice(other.plain(range));
    }

    /// Appends the `count` values of a page in any encoding but a dictionary's indices.
    pub fn decode(&mut self, leaf: Leaf, encoding: usize, data: &[u8], count: usize) -> Result<()> {
        let (mut cursor, width) = (Cursor::new(data, "a page's data"), self.width);
        match (encoding, leaf.physical) {
            _ if count == 0 => {}
            (encoding::PLAIN, Physical::BOOLEAN) => {
                let bits = cursor.take(count.div_ceil(8))?;
                self.bytes.extend((0..count).map(|n| bits[n / 8] >> (n % 8) & 1));
            }
            (encoding::PLAIN, Physical::BYTE_ARRAY) => {
                let end = self.bytes.len() + data.len();
                for _ in 0..count {
                    self.starts.push(end - cursor.rest.len());
                    cursor.counted()?;
                }
                self.bytes.extend_from_slice(&data[..data.len() - cursor.rest.len()]);
            }
            (encoding::PLAIN, _) => self.bytes.extend_from_slice(cursor.take(count.saturating_mul(width))?),
            (encoding::RLE, Physical::BOOLEAN) => {
                _ = rle::decode(cursor.counted()?, 1, count, &mut self.bytes, |bit| bit as u8 & 1)?
            }
            (encoding::DELTA_BINARY_PACKED, Physical::INT32 | Physical::INT64) => {
                delta::decode(&mut cursor, count)?.iter().for_each(|value| self.push(&value.to_le_bytes()[..width]));
            }
            (encoding::DELTA_LENGTH_BYTE_ARRAY, Physical::BYTE_ARRAY) => {
                for length in delta::decode(&mut cursor, count)? {
                    self.push(cursor.take(length as u32 as usize)?);
                }
            }
            (encoding::DELTA_BYTE_ARRAY, Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => {
                let (mut value, limit) = (Vec::new(), self.bytes.len() + super::page::MAX_PAGE_BYTES);
                for (shared, more) in
                    delta::decode(&mut cursor, count)?.into_iter().zip(delta::decode(&mut cursor, count)?)
                {
                    cursor.require(shared as usize <= value.len() && self.bytes.len() < limit)?;
                    value.truncate(shared as usize);
                    value.extend_from_slice(cursor.take(more as u32 as usize)?);
                    cursor.require(width == 0 || value.len() == width)?;
                    self.push(&value);
                }
            }
            (encoding::BYTE_STREAM_SPLIT, _) if width > 1 => {
                let (streams, start) = (cursor.take(count.saturating_mul(width))?, self.bytes.len());
                self.bytes.resize(start + streams.len(), 0);
                for (byte, stream) in streams.chunks_exact(count).enumerate() {
                    self.bytes[start + byte..].iter_mut().step_by(width).zip(stream).for_each(|(to, from)| *to = *from);
                }
            }
            (other, physical) => {
                return Err(Error::format(format!("it has {physical} values in the unknown encoding {other}")));
            }
        }
        Ok(())
    }

    /// Appends all values to a page, in the encoding that DuckDB would choose, and gives that encoding.
    pub fn encode(&self, leaf: Leaf, out: &mut Vec<u8>) -> usize {
        match leaf.physical {
            Physical::BOOLEAN => {
                out.extend(self.bytes.chunks(8).map(|bits| bits.iter().rfold(0, |byte, bit| byte << 1 | bit)));
                encoding::PLAIN
            }
            Physical::INT32 | Physical::INT64 if leaf.modern && self.len() > 0 => {
                let narrow = self.width == 4;
                let signed = |value| if narrow { i64::from(word(value) as i32) } else { word(value) as i64 };
                delta::encode(out, &self.bytes.chunks_exact(self.width).map(signed).collect::<Vec<_>>(), narrow);
                encoding::DELTA_BINARY_PACKED
            }
            Physical::BYTE_ARRAY if leaf.modern && self.len() > 0 => {
                delta::encode(out, &self.iter().map(|value| value.len() as i64).collect::<Vec<_>>(), true);
                self.iter().for_each(|value| out.extend_from_slice(value));
                encoding::DELTA_LENGTH_BYTE_ARRAY
            }
            Physical::FLOAT | Physical::DOUBLE if leaf.modern && self.len() > 0 => {
                (0..self.width).for_each(|byte| out.extend(self.bytes[byte..].iter().step_by(self.width)));
                encoding::BYTE_STREAM_SPLIT
            }
            _ => {
                out.extend_from_slice(&self.bytes);
                encoding::PLAIN
            }
        }
    }
}
