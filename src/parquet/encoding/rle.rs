//! The hybrid of run lengths and bit packing, which holds levels and dictionary indices.

use bitpacking::{BitPacker, BitPacker1x};

use crate::model::Result;
use crate::parquet::cursor::{Cursor, damaged, put_varint, word};

/// Values that are packed or unpacked at once.
pub const BLOCK: usize = BitPacker1x::BLOCK_LEN;
/// Values of one packed run, as DuckDB writes them. It fits the first-level cache.
const BATCH: usize = 8 * BLOCK;
/// A packed run holds whole groups of so many values.
const GROUP: usize = 8;

pub fn bit_width(largest: u32) -> u8 {
    (32 - largest.leading_zeros()) as u8
}

/// Values that are still encoded.
#[derive(Clone, Copy)]
pub struct Runs<'a> {
    pub bytes: &'a [u8],
    pub width: u8,
    pub count: usize,
}

pub enum RleRun<'a> {
    Same { value: u32, count: usize },
    Mixed(&'a mut [u32]),
}

impl RleRun<'_> {
    /// Refuses a value that is not below `limit`, as damage to this part of the page.
    #[inline]
    pub fn check_below(&self, limit: u32, part: &str) -> Result<()> {
        let beyond = match self {
            Self::Same { value, .. } => *value >= limit,
            // Without an early exit, the loop is vectorised.
            Self::Mixed(values) => values.iter().fold(false, |beyond, &value| beyond | (value >= limit)),
        };
        if beyond { Err(damaged(part)) } else { Ok(()) }
    }
}

/// Unpacks one block. Bytes that are missing count as zero.
#[inline]
pub fn unpack(bytes: &[u8], width: u8, block: &mut [u32]) {
    if bytes.len() >= 4 * width as usize {
        BitPacker1x::new().decompress(bytes, block, width);
    } else {
        let mut padded = [0; 4 * BLOCK];
        padded[..bytes.len()].copy_from_slice(bytes);
        BitPacker1x::new().decompress(&padded, block, width);
    }
}

/// Visits the values in their order.
#[inline]
pub fn read(runs: Runs, mut visit: impl FnMut(RleRun) -> Result<()>) -> Result<()> {
    let Runs { bytes, width, mut count } = runs;
    let mut cursor = Cursor::new(bytes, "a run of levels or indices");
    cursor.require(width <= 32)?;
    let mut batch = [0; BATCH];
    while count > 0 {
        let header = cursor.varint()?;
        cursor.require(header <= u32::MAX.into())?;
        let length = (header >> 1) as usize;
        if header & 1 == 0 {
            let value = word(cursor.take(width.div_ceil(8).into())?);
            cursor.require(value >> width == 0)?;
            visit(RleRun::Same { value: value as u32, count: length.min(count) })?;
            count -= length.min(count);
            continue;
        }
        cursor.require(length * GROUP <= u32::MAX as usize)?;
        let mut left = (length * GROUP).min(count);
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
            visit(RleRun::Mixed(&mut batch[..now]))?;
            left -= now;
        }
    }
    Ok(())
}

/// Appends the values, each through `convert`. They must be below `limit`, or else `part` is damaged.
#[inline]
pub fn decode<T: Clone>(
    runs: Runs,
    limit: u32,
    part: &str,
    out: &mut Vec<T>,
    convert: impl Fn(u32) -> T + Copy,
) -> Result<()> {
    read(runs, |run| {
        run.check_below(limit, part)?;
        match run {
            RleRun::Same { value, count } => out.resize(out.len() + count, convert(value)),
            RleRun::Mixed(values) => out.extend(values.iter().copied().map(convert)),
        }
        Ok(())
    })
}

pub fn put_same(out: &mut Vec<u8>, width: u8, value: u32, count: usize) {
    if count > 0 {
        put_varint(out, (count as u64) << 1);
        out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8).into()]);
    }
}

/// Packs whole blocks, with zeros after the last value.
pub fn pack(out: &mut Vec<u8>, width: u8, values: &[u32]) {
    let start = out.len();
    let bytes = 4 * width as usize;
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

/// Only the last run of a page may have a length that is no multiple of `GROUP`.
fn put_mixed(out: &mut Vec<u8>, width: u8, values: &[u32]) {
    let groups = values.len().div_ceil(GROUP);
    put_varint(out, (groups as u64) << 1 | 1);
    let end = out.len() + groups * width as usize;
    pack(out, width, values);
    out.truncate(end);
}

/// A level or an index.
pub trait Packable: Copy + PartialEq + Into<u32> {
    /// At most `BATCH` values as the packer takes them, in `room` if they must be copied.
    fn widen<'a>(values: &'a [Self], room: &'a mut [u32; BATCH]) -> &'a [u32];
}

impl Packable for u32 {
    fn widen<'a>(values: &'a [Self], _: &'a mut [u32; BATCH]) -> &'a [u32] {
        values
    }
}

impl Packable for u8 {
    fn widen<'a>(values: &'a [Self], room: &'a mut [u32; BATCH]) -> &'a [u32] {
        for (wide, &value) in room.iter_mut().zip(values) {
            *wide = value.into();
        }
        &room[..values.len()]
    }
}

pub fn encode<T: Packable>(out: &mut Vec<u8>, width: u8, values: &[T]) {
    // A run of equal values must save more than the two headers that it costs.
    if width > 3 {
        encode_with_runs_of::<T, GROUP>(out, width, values);
    } else {
        encode_with_runs_of::<T, BLOCK>(out, width, values);
    }
}

fn encode_with_runs_of<T: Packable, const SHORTEST: usize>(out: &mut Vec<u8>, width: u8, mut values: &[T]) {
    let mut room = [0; BATCH];
    while let [first, ..] = *values {
        let length;
        if are_all(&values[..SHORTEST.min(values.len())], first) {
            length = leading(values, first);
            put_same(out, width, first.into(), length);
        } else {
            let ahead = &values[..BATCH.min(values.len())];
            let groups = ahead.as_chunks::<SHORTEST>().0;
            let next_run = groups.iter().position(|group| are_all(group, group[0]));
            length = next_run.map_or(ahead.len(), |group| group * SHORTEST);
            put_mixed(out, width, T::widen(&values[..length], &mut room));
        }
        values = &values[length..];
    }
}

#[inline]
fn are_all<T: Packable>(values: &[T], wanted: T) -> bool {
    values.iter().fold(true, |same, &value| same & (value == wanted))
}

/// How many values at the start equal `wanted`.
fn leading<T: Packable>(values: &[T], wanted: T) -> usize {
    let blocks = values.as_chunks::<BLOCK>().0.iter().take_while(|block| are_all(*block, wanted)).count();
    let rest = &values[blocks * BLOCK..];
    blocks * BLOCK + rest.iter().take_while(|&&value| value == wanted).count()
}
