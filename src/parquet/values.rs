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
    starts: Vec<u32>,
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
        Self { width, bytes: Vec::new(), starts: vec![0] }
    }

    /// Refuses more bytes or entries than an offset of 32 bits reaches.
    pub fn check_size(size: usize) -> Result<()> {
        if u32::try_from(size).is_err() {
            return Err(Error::format("a column of one row group takes more than the limit of 4 GiB"));
        }
        Ok(())
    }

    /// Empties it for another type, and keeps its memory.
    pub fn reset(&mut self, width: usize) {
        self.width = width;
        self.bytes.clear();
        self.starts.truncate(1);
    }

    pub fn memory(&self) -> usize {
        self.bytes.capacity() + 4 * self.starts.capacity()
    }

    pub fn shrink(&mut self) {
        self.bytes.shrink_to_fit();
        self.starts.shrink_to_fit();
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self.width {
            0 => self.starts.len() - 1,
            4 => self.bytes.len() / 4,
            8 => self.bytes.len() / 8,
            width => self.bytes.len() / width,
        }
    }

    #[inline]
    fn start(&self, index: usize) -> usize {
        if self.width > 0 { index * self.width } else { self.starts[index] as usize }
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        if self.width > 0 {
            return &self.bytes[index * self.width..][..self.width];
        }
        &self.bytes[self.starts[index] as usize + 4..self.starts[index + 1] as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.get(index))
    }

    #[inline]
    pub fn push(&mut self, value: &[u8]) {
        if self.width == 0 {
            self.bytes.extend_from_slice(&(value.len() as u32).to_le_bytes());
            self.starts.push((self.bytes.len() + value.len()) as u32);
        }
        self.bytes.extend_from_slice(value);
    }

    #[inline]
    pub fn push_range(&mut self, other: &Self, range: Range<usize>) {
        let bytes = other.start(range.start)..other.start(range.end);
        if self.width == 0 {
            let shift = self.bytes.len().wrapping_sub(bytes.start) as u32;
            self.starts.extend(other.starts[range.start + 1..=range.end].iter().map(|end| end.wrapping_add(shift)));
        }
        self.bytes.extend_from_slice(&other.bytes[bytes]);
    }

    /// Of the values from `first` on, keeps only these, which ascend.
    pub fn close_up(&mut self, first: usize, kept: &[Range<usize>]) {
        let mut values = first;
        let mut length = self.start(first);
        for range in kept {
            let bytes = self.start(range.start)..self.start(range.end);
            if self.width == 0 {
                self.starts.copy_within(range.start + 1..range.end + 1, values + 1);
                for end in &mut self.starts[values + 1..][..range.len()] {
                    *end -= (bytes.start - length) as u32;
                }
            }
            self.bytes.copy_within(bytes.clone(), length);
            values += range.len();
            length += bytes.len();
        }
        self.bytes.truncate(length);
        self.starts.truncate(values + 1);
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
                    cursor.counted()?;
                    self.starts.push((end - cursor.rest.len()) as u32);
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
