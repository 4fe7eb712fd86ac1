//! The hybrid of run lengths and bit packing, which holds levels and dictionary indices.

use bitpacking::{BitPacker, BitPacker1x};

use super::damaged;
use super::thrift::{Cursor, put_varint};
use crate::model::Result;

/// Values that are packed or unpacked at once.
pub const BLOCK: usize = BitPacker1x::BLOCK_LEN;
/// Values of one packed run, as DuckDB writes them. It fits the first-level cache.
const BATCH: usize = 8 * BLOCK;

pub fn bit_width(largest: u32) -> u8 {
    (32 - largest.leading_zeros()) as u8
}

pub enum Run<'a> {
    Same { value: u32, count: usize },
    Mixed(&'a mut [u32]),
}

/// Unpacks one block. Bytes that are missing count as zero.
pub fn unpack(bytes: &[u8], width: u8, block: &mut [u32]) {
    if bytes.len() >= 4 * width as usize {
        BitPacker1x::new().decompress(bytes, block, width);
    } else {
        let mut padded = [0; 4 * BLOCK];
        padded[..bytes.len()].copy_from_slice(bytes);
        BitPacker1x::new().decompress(&padded, block, width);
    }
}

/// Visits the first `count` values. Every mixed run but the last has a multiple of eight.
pub fn read(bytes: &[u8], width: u8, mut count: usize, mut visit: impl FnMut(Run) -> Result<()>) -> Result<()> {
    let mut cursor = Cursor::new(bytes, "a run of levels or indices");
    cursor.require(width <= 32)?;
    let mut batch = [0; BATCH];
    while count > 0 {
        let header = cursor.varint()?;
        let length = u32::try_from(header >> 1).map_err(|_| damaged("a run's length"))? as usize;
        if header & 1 == 0 {
            let value =
                cursor.take(width.div_ceil(8).into())?.iter().rfold(0, |value, &byte| value << 8 | u32::from(byte));
            visit(Run::Same { value, count: length.min(count) })?;
            count -= length.min(count);
            continue;
        }
        let mut left = (length * 8).min(count);
        count -= left;
        // Some writers do not pad the last run.
        cursor.require(cursor.rest.len() >= (left * width as usize).div_ceil(8))?;
        let mut packed = cursor.rest;
        cursor.take((length * width as usize).min(packed.len()))?;
        while left > 0 {
            let now = left.min(BATCH);
            for block in batch[..now.next_multiple_of(BLOCK)].chunks_exact_mut(BLOCK) {
                unpack(packed, width, block);
                packed = packed.get(4 * width as usize..).unwrap_or_default();
            }
            visit(Run::Mixed(&mut batch[..now]))?;
            left -= now;
        }
    }
    Ok(())
}

/// Appends `count` values, each through `convert`, and gives the largest that it met.
pub fn decode<T: Clone>(
    bytes: &[u8],
    width: u8,
    count: usize,
    out: &mut Vec<T>,
    convert: impl Fn(u32) -> T,
) -> Result<u32> {
    let mut largest = 0;
    read(bytes, width, count, |run| {
        match run {
            Run::Same { value, count } => {
                largest = largest.max(value);
                out.try_reserve(count).map_err(|_| damaged("a run's length"))?;
                out.resize(out.len() + count, convert(value));
            }
            Run::Mixed(values) => {
                largest = values.iter().fold(largest, |largest, &value| largest.max(value));
                out.extend(values.iter().map(|&value| convert(value)));
            }
        }
        Ok(())
    })?;
    Ok(largest)
}

pub fn put_same(out: &mut Vec<u8>, width: u8, value: u32, count: usize) {
    if count > 0 {
        put_varint(out, (count as u64) << 1);
        out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8).into()]);
    }
}

/// Packs whole blocks, with zeros after the last value.
pub fn pack(out: &mut Vec<u8>, width: u8, values: &[u32]) {
    let (start, bytes) = (out.len(), 4 * width as usize);
    out.resize(start + values.len().div_ceil(BLOCK) * bytes, 0);
    for (number, block) in values.chunks(BLOCK).enumerate() {
        let room = &mut out[start + number * bytes..][..bytes];
        if block.len() == BLOCK {
            BitPacker1x::new().compress(block, room, width);
        } else {
            let mut padded = [0; BLOCK];
            padded[..block.len()].copy_from_slice(block);
            BitPacker1x::new().compress(&padded, room, width);
        }
    }
}

/// Only the last run of a page may have a length that is no multiple of eight.
pub fn put_mixed(out: &mut Vec<u8>, width: u8, values: &[u32]) {
    let groups = values.len().div_ceil(8);
    put_varint(out, (groups as u64) << 1 | 1);
    let end = out.len() + groups * width as usize;
    pack(out, width, values);
    out.truncate(end);
}

pub fn encode<T: Copy + PartialEq + Into<u32>>(out: &mut Vec<u8>, width: u8, mut values: &[T]) {
    let same = |group: &[T], value: T| group.iter().fold(true, |same, &other| same & (other == value));
    // A run must save more than the two headers that it costs.
    let worthwhile = if width > 3 { 8 } else { BLOCK };
    let mut batch = [0; BATCH];
    while let [first, ..] = *values {
        let length = if same(&values[..worthwhile.min(values.len())], first) {
            let blocks =
                (values.chunks(BLOCK).take_while(|block| same(block, first)).count() * BLOCK).min(values.len());
            let length = blocks + values[blocks..].iter().take_while(|&&value| value == first).count();
            put_same(out, width, first.into(), length);
            length
        } else {
            let ahead = &values[..BATCH.min(values.len())];
            let run = ahead.chunks_exact(worthwhile).position(|group| same(group, group[0]));
            let length = run.map_or(ahead.len(), |run| run * worthwhile);
            batch.iter_mut().zip(&values[..length]).for_each(|(wide, &value)| *wide = value.into());
            put_mixed(out, width, &batch[..length]);
            length
        };
        values = &values[length..];
    }
}
