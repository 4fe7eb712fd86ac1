//! Values of one physical type, kept in their plain encoding so that runs of them move as one copy.

use std::ops::Range;

use parquet::basic::Type as Physical;

use super::rle::{self, Runs};
use super::{delta, ids};
use crate::model::{Error, Result};
use crate::parquet::cursor::{Cursor, word};
use crate::parquet::leaf::Leaf;

const PART: &str = "a page's data";
/// The most bytes that the values of one page may grow to, where each shares a prefix with the one before.
const MAX_EXPANDED_BYTES: usize = 1 << 30;
const SHORT_BYTES: usize = 48;

/// Refuses more bytes or entries than an offset of 32 bits reaches.
pub fn check_size(size: usize) -> Result<()> {
    if u32::try_from(size).is_err() {
        return Err(Error::format("a column of one row group takes more than the limit of 4 GiB"));
    }
    Ok(())
}

#[derive(Clone, Debug)]
pub struct Values {
    /// Zero for byte arrays, each of which follows its length.
    pub width: usize,
    pub bytes: Vec<u8>,
    /// Where each byte array begins, and where the last one ends.
    starts: Vec<u32>,
}

impl Values {
    pub fn new(width: usize) -> Self {
        Self { width, bytes: Vec::new(), starts: vec![0] }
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

    #[inline(always)]
    pub fn get(&self, index: usize) -> &[u8] {
        if self.width > 0 {
            return &self.bytes[index * self.width..][..self.width];
        }
        &self.bytes[self.starts[index] as usize + 4..self.starts[index + 1] as usize]
    }

    /// The first eight bytes of a byte array as a little-endian number, with zeros for those that it lacks.
    #[inline]
    pub fn first_bytes(&self, index: usize) -> u64 {
        let start = self.starts[index] as usize + 4;
        let length = self.starts[index + 1] as usize - start;
        // One load and a mask are far quicker than a copy of any length.
        let window = match self.bytes[start..].first_chunk() {
            Some(window) => u64::from_le_bytes(*window),
            None => word(&self.bytes[start..]),
        };
        if length < 8 { window & ((1 << (8 * length)) - 1) } else { window }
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
        let end = self.bytes.len() + bytes.len();
        // A copy of a fixed length needs no call, so a short value takes its neighbours along.
        match other.bytes[bytes.start..].first_chunk::<SHORT_BYTES>() {
            Some(with_neighbours) if bytes.len() <= SHORT_BYTES => self.bytes.extend_from_slice(with_neighbours),
            _ => self.bytes.extend_from_slice(&other.bytes[bytes]),
        }
        self.bytes.truncate(end);
    }

    /// Appends byte arrays, each from some values and a place among them.
    #[inline]
    pub fn push_byte_arrays<'a>(&mut self, arrays: impl Iterator<Item = (&'a Self, usize)> + Clone) {
        // Their lengths are fetched in a loop of their own, so that the processor waits for many at once.
        let mut start = self.bytes.len();
        let mut end = start;
        self.starts.extend(arrays.clone().map(|(other, place)| {
            end += (other.starts[place + 1] - other.starts[place]) as usize;
            end as u32
        }));
        self.bytes.resize(end + SHORT_BYTES, 0);
        for (other, place) in arrays {
            let length = (other.starts[place + 1] - other.starts[place]) as usize;
            let source = &other.bytes[other.starts[place] as usize..];
            // As in `push_range`. The next value overwrites the neighbours.
            if let Some(with_neighbours) = source.first_chunk::<SHORT_BYTES>() {
                self.bytes[start..][..SHORT_BYTES].copy_from_slice(with_neighbours);
            }
            if length > SHORT_BYTES || source.len() < SHORT_BYTES {
                self.bytes[start..][..length].copy_from_slice(&source[..length]);
            }
            start += length;
        }
        self.bytes.truncate(end);
    }

    /// Appends the values that `other` has in these places.
    pub fn gather(&mut self, other: &Self, places: &[u32]) {
        match self.width {
            4 => self.gather_fixed::<4>(other, places),
            8 => self.gather_fixed::<8>(other, places),
            _ => {
                for run in places.chunk_by(|a, b| a + 1 == *b) {
                    self.push_range(other, run[0] as usize..run[0] as usize + run.len());
                }
            }
        }
    }

    fn gather_fixed<const WIDTH: usize>(&mut self, other: &Self, places: &[u32]) {
        let source = other.bytes.as_chunks::<WIDTH>().0;
        let start = self.bytes.len();
        self.bytes.resize(start + places.len() * WIDTH, 0);
        for (slot, &place) in self.bytes[start..].as_chunks_mut().0.iter_mut().zip(places) {
            *slot = source[place as usize];
        }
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
        let mut cursor = Cursor::new(data, PART);
        let first = self.len();
        match (encoding, leaf.physical) {
            (ids::RLE, Physical::BOOLEAN) if count == 0 => {}
            (ids::PLAIN, Physical::BOOLEAN) => {
                let bits = cursor.take(count.div_ceil(8))?;
                self.bytes.extend((0..count).map(|number| bits[number / 8] >> (number % 8) & 1));
            }
            (ids::PLAIN, Physical::BYTE_ARRAY) => self.decode_byte_arrays(data, count)?,
            (ids::PLAIN, _) => self.bytes.extend_from_slice(cursor.take(count.saturating_mul(self.width))?),
            (ids::RLE, Physical::BOOLEAN) => {
                let runs = Runs { bytes: cursor.counted()?, width: 1, count };
                rle::decode(runs, 2, "a run of booleans", &mut self.bytes, |bit| bit as u8)?;
            }
            (ids::DELTA_BINARY_PACKED, Physical::INT32) => {
                let integers = delta::decode(&mut cursor, count)?;
                self.bytes.extend(integers.iter().flat_map(|&integer| (integer as i32).to_le_bytes()));
            }
            (ids::DELTA_BINARY_PACKED, Physical::INT64) => {
                let integers = delta::decode(&mut cursor, count)?;
                self.bytes.extend(integers.iter().flat_map(|integer| integer.to_le_bytes()));
            }
            (ids::DELTA_LENGTH_BYTE_ARRAY, Physical::BYTE_ARRAY) => {
                for length in delta::decode(&mut cursor, count)? {
                    self.push(cursor.take(length as u32 as usize)?);
                }
            }
            (ids::DELTA_BYTE_ARRAY, Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => {
                self.decode_shared_prefixes(&mut cursor, count)?;
            }
            (ids::BYTE_STREAM_SPLIT, _) if self.width > 1 => {
                // A reader finds the streams by the page's length.
                cursor.require(count == 0 || data.len() == count.saturating_mul(self.width))?;
                if count > 0 {
                    self.join_streams(data, count);
                }
            }
            (other, physical) => {
                return Err(Error::format(format!("it has {physical} values in the unknown encoding {other}")));
            }
        }
        check_size(self.bytes.len())?;
        if leaf.content.allows_all_in(&self.bytes[self.start(first)..]) {
            return Ok(());
        }
        (first..self.len()).try_for_each(|index| leaf.content.check(self.get(index)))
    }

    /// Refuses what `decode` would refuse, and keeps nothing. Plain values are checked where they lie, and only others
    /// need its memory.
    pub fn check(&mut self, leaf: Leaf, encoding: usize, data: &[u8], count: usize) -> Result<()> {
        let mut cursor = Cursor::new(data, PART);
        match (encoding, leaf.physical) {
            (ids::PLAIN, _) if leaf.takes_any_bytes() => cursor.require(data.len() >= leaf.plain_bytes(count)),
            (ids::PLAIN, Physical::BYTE_ARRAY) if leaf.content.allows_all_in(data) => {
                (0..count).try_for_each(|_| cursor.counted().map(drop))
            }
            (ids::PLAIN, Physical::BYTE_ARRAY) => (0..count).try_for_each(|_| leaf.content.check(cursor.counted()?)),
            _ => {
                self.reset(leaf.width);
                self.decode(leaf, encoding, data, count)
            }
        }
    }

    fn decode_byte_arrays(&mut self, data: &[u8], count: usize) -> Result<()> {
        let mut cursor = Cursor::new(data, PART);
        cursor.require(count <= data.len() / 4)?;
        let end = self.bytes.len() + data.len();
        let first = self.starts.len();
        self.starts.resize(first + count, 0);
        for start in &mut self.starts[first..] {
            cursor.counted()?;
            *start = (end - cursor.rest.len()) as u32;
        }
        self.bytes.extend_from_slice(&data[..data.len() - cursor.rest.len()]);
        Ok(())
    }

    fn decode_shared_prefixes(&mut self, cursor: &mut Cursor, count: usize) -> Result<()> {
        let prefixes = delta::decode(cursor, count)?;
        let suffixes = delta::decode(cursor, count)?;
        let shared_bytes: u64 = prefixes.iter().map(|&prefix| u64::from(prefix as u32)).sum();
        cursor.require(shared_bytes <= MAX_EXPANDED_BYTES as u64)?;
        let mut value = Vec::new();
        for (prefix, suffix) in prefixes.into_iter().zip(suffixes) {
            cursor.require(prefix as u32 as usize <= value.len())?;
            value.truncate(prefix as u32 as usize);
            value.extend_from_slice(cursor.take(suffix as u32 as usize)?);
            cursor.require(self.width == 0 || value.len() == self.width)?;
            self.push(&value);
        }
        Ok(())
    }

    /// The first stream has the first byte of each value, and so on.
    fn join_streams(&mut self, streams: &[u8], count: usize) {
        let start = self.bytes.len();
        self.bytes.resize(start + streams.len(), 0);
        for (position, stream) in streams.chunks_exact(count).enumerate() {
            for (value, &byte) in self.bytes[start..].chunks_exact_mut(self.width).zip(stream) {
                value[position] = byte;
            }
        }
    }

    /// Appends these values to a page, in the encoding that DuckDB would choose, and gives that encoding.
    pub fn encode(&self, leaf: Leaf, range: Range<usize>, out: &mut Vec<u8>) -> usize {
        let bytes = &self.bytes[self.start(range.start)..self.start(range.end)];
        let modern = leaf.modern && !range.is_empty();
        match leaf.physical {
            Physical::BOOLEAN => {
                out.extend(bytes.chunks(8).map(|bits| bits.iter().rfold(0, |byte, bit| byte << 1 | bit)));
                ids::PLAIN
            }
            Physical::INT32 if modern => {
                delta::encode(out, bytes.as_chunks().0.iter().map(|&value| i32::from_le_bytes(value).into()), true);
                ids::DELTA_BINARY_PACKED
            }
            Physical::INT64 if modern => {
                delta::encode(out, bytes.as_chunks().0.iter().map(|&value| i64::from_le_bytes(value)), false);
                ids::DELTA_BINARY_PACKED
            }
            Physical::BYTE_ARRAY if modern => {
                delta::encode(out, range.clone().map(|index| self.get(index).len() as i64), true);
                for index in range {
                    out.extend_from_slice(self.get(index));
                }
                ids::DELTA_LENGTH_BYTE_ARRAY
            }
            Physical::FLOAT | Physical::DOUBLE if modern => {
                for position in 0..self.width {
                    out.extend(bytes.chunks_exact(self.width).map(|value| value[position]));
                }
                ids::BYTE_STREAM_SPLIT
            }
            _ => {
                out.extend_from_slice(bytes);
                ids::PLAIN
            }
        }
    }
}
