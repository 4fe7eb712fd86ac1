//! The delta encoding of integers, which also holds the lengths of byte arrays.

use super::rle::{self, BLOCK};
use crate::model::Result;
use crate::parquet::cursor::{Cursor, put_signed, put_varint};

/// The shape of the blocks that we write, which is DuckDB's.
const MINIBLOCKS: usize = 8;
const MINIBLOCK: usize = 8 * BLOCK;
const LONGEST_BLOCK: usize = 1 << 24;

/// Reads exactly `count` integers. Those of 32 bits are right in their low half.
pub fn decode(cursor: &mut Cursor, count: usize) -> Result<Vec<i64>> {
    let block = cursor.varint()? as usize;
    let miniblocks = cursor.varint()? as usize;
    let total = cursor.varint()?;
    let first = cursor.signed()?;
    let miniblock = block.checked_div(miniblocks).unwrap_or(0);
    cursor.require(miniblock > 0 && miniblock.is_multiple_of(BLOCK) && block.is_multiple_of(miniblocks))?;
    cursor.require((total == count as u64 || count == 0) && block <= LONGEST_BLOCK)?;
    let mut values = vec![first; count.min(1)];
    let mut last = first;
    while values.len() < count {
        let least = cursor.signed()?;
        for &width in cursor.take(miniblocks)? {
            let wanted = miniblock.min(count - values.len());
            if wanted == 0 {
                break;
            }
            // Some writers do not pad the last miniblock, but DuckDB reads whole blocks of values.
            cursor.require(width <= 64 && cursor.rest.len() >= wanted.next_multiple_of(BLOCK) / 8 * width as usize)?;
            let packed = cursor.take((miniblock / 8 * width as usize).min(cursor.rest.len()))?;
            let start = values.len();
            unpack(packed, width, wanted, &mut values);
            for value in &mut values[start..] {
                last = last.wrapping_add(least).wrapping_add(*value);
                *value = last;
            }
        }
    }
    Ok(values)
}

fn unpack(packed: &[u8], width: u8, count: usize, out: &mut Vec<i64>) {
    if width > 32 {
        out.extend((0..count).map(|number| bits_at(packed, number * width as usize, width) as i64));
        return;
    }
    let mut block = [0; BLOCK];
    for first in (0..count).step_by(BLOCK) {
        rle::unpack(&packed[first / 8 * width as usize..], width, &mut block);
        out.extend(block[..BLOCK.min(count - first)].iter().map(|&delta| i64::from(delta)));
    }
}

fn bits_at(packed: &[u8], start: usize, width: u8) -> u64 {
    let bytes = &packed[start / 8..];
    let mut window = [0; 16];
    match bytes.first_chunk() {
        Some(full) => window = *full,
        None => window[..bytes.len()].copy_from_slice(bytes),
    }
    (u128::from_le_bytes(window) >> (start % 8) & ((1 << width) - 1)) as u64
}

/// With `narrow`, the integers have 32 bits, and their differences wrap there.
pub fn encode(out: &mut Vec<u8>, mut values: impl ExactSizeIterator<Item = i64>, narrow: bool) {
    put_varint(out, (MINIBLOCKS * MINIBLOCK) as u64);
    put_varint(out, MINIBLOCKS as u64);
    put_varint(out, values.len() as u64);
    let mut last = values.next().unwrap_or(0);
    put_signed(out, last);
    let mut room = [0; MINIBLOCKS * MINIBLOCK];
    while values.len() > 0 {
        let deltas = &mut room[..values.len().min(MINIBLOCKS * MINIBLOCK)];
        for (slot, value) in deltas.iter_mut().zip(&mut values) {
            let delta = value.wrapping_sub(last);
            *slot = if narrow { i64::from(delta as i32) } else { delta };
            last = value;
        }
        put_block(out, deltas);
    }
}

fn put_block(out: &mut Vec<u8>, deltas: &[i64]) {
    let least = deltas.iter().copied().min().unwrap_or(0);
    put_signed(out, least);
    let widths = out.len();
    out.extend([0; MINIBLOCKS]);
    for (number, miniblock) in deltas.chunks(MINIBLOCK).enumerate() {
        let mut above = [0; MINIBLOCK];
        let mut all_bits = 0;
        for (slot, delta) in above.iter_mut().zip(miniblock) {
            *slot = delta.wrapping_sub(least) as u64;
            all_bits |= *slot;
        }
        let width = (64 - all_bits.leading_zeros()) as u8;
        out[widths + number] = width;
        if width <= 32 {
            rle::pack(out, width, &above.map(|delta| delta as u32));
        } else {
            pack_wide(out, width, &above);
        }
    }
}

fn pack_wide(out: &mut Vec<u8>, width: u8, values: &[u64; MINIBLOCK]) {
    let mut pending = 0u128;
    let mut filled = 0;
    for &value in values {
        pending |= u128::from(value) << filled;
        filled += width;
        if filled >= 64 {
            out.extend((pending as u64).to_le_bytes());
            pending >>= 64;
            filled -= 64;
        }
    }
}
