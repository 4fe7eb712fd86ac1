//! The delta encoding of integers, which also holds the lengths of byte arrays.

use super::rle::{self, BLOCK};
use super::thrift::{Cursor, put_signed, put_varint};
use crate::model::Result;

const MINIBLOCKS: usize = 8;
const MINIBLOCK: usize = 8 * BLOCK;

/// Reads exactly `count` integers. Those of 32 bits are right in their low half.
pub fn decode(cursor: &mut Cursor, count: usize) -> Result<Vec<i64>> {
    let (block, miniblocks) = (cursor.varint()? as usize, cursor.varint()? as usize);
    let (total, mut value) = (cursor.varint()?, cursor.signed()?);
    let each = block.checked_div(miniblocks).unwrap_or(0);
    cursor.require(total == count as u64 && each > 0 && each % 8 == 0 && block <= 1 << 24)?;
    let mut values = vec![value; count.min(1)];
    while values.len() < count {
        let least = cursor.signed()?;
        for &width in cursor.take(miniblocks)? {
            let wanted = each.min(count - values.len());
            if wanted == 0 {
                break;
            }
            cursor.require(width <= 64 && cursor.rest.len() >= (wanted * width as usize).div_ceil(8))?;
            let packed = cursor.take((each / 8 * width as usize).min(cursor.rest.len()))?;
            values.extend((0..wanted).map(|number| {
                value = value.wrapping_add(least).wrapping_add(bits(packed, number * width as usize, width) as i64);
                value
            }));
        }
    }
    Ok(values)
}

fn bits(packed: &[u8], start: usize, width: u8) -> u64 {
    let bytes = &packed[start / 8..];
    let window = bytes
        .first_chunk::<16>()
        .copied()
        .unwrap_or_else(|| std::array::from_fn(|n| bytes.get(n).copied().unwrap_or(0)));
    (u128::from_le_bytes(window) >> (start % 8) & ((1 << width) - 1)) as u64
}

/// With `narrow`, the integers have 32 bits, and their differences wrap there.
pub fn encode(out: &mut Vec<u8>, values: &[i64], narrow: bool) {
    [MINIBLOCKS * MINIBLOCK, MINIBLOCKS, values.len()].into_iter().for_each(|number| put_varint(out, number as u64));
    put_signed(out, values.first().copied().unwrap_or(0));
    let wrap = |delta: i64| if narrow { i64::from(delta as i32) } else { delta };
    let deltas: Vec<_> = values.windows(2).map(|pair| wrap(pair[1].wrapping_sub(pair[0]))).collect();
    for block in deltas.chunks(MINIBLOCKS * MINIBLOCK) {
        let least = block.iter().copied().min().unwrap_or(0);
        put_signed(out, least);
        let widths = out.len();
        out.extend([0; MINIBLOCKS]);
        for (number, miniblock) in block.chunks(MINIBLOCK).enumerate() {
            let above: [u64; MINIBLOCK] =
                std::array::from_fn(|n| miniblock.get(n).map_or(0, |delta| delta.wrapping_sub(least) as u64));
            let width = (64 - above.iter().fold(0, |all, delta| all | delta).leading_zeros()) as u8;
            out[widths + number] = width;
            if width <= 32 {
                rle::pack(out, width, &above.map(|delta| delta as u32));
                continue;
            }
            let (mut pending, mut filled) = (0u128, 0);
            for delta in above {
                pending |= u128::from(delta) << filled;
                filled += width;
                if filled >= 64 {
                    out.extend((pending as u64).to_le_bytes());
                    (pending, filled) = (pending >> 64, filled - 64);
                }
            }
        }
    }
}
