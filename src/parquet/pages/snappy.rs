//! Writes Snappy streams, and joins them without decompressing them, which the `snap` crate cannot do.
//!
//! A stream is its length, and then elements: literals, and copies of earlier output. A copy names its source by the
//! distance back, so elements stay valid behind any others.

use crate::model::Result;
use crate::parquet::cursor::{Cursor, put_varint};

pub const PART: &str = "a compressed page";
/// The bytes that a stream's length may take.
const LONGEST_LENGTH: usize = 5;
/// Snappy compresses blocks of this size apart.
const BLOCK: usize = 64 << 10;
/// A block must shrink by one part in so many for the next ones to be worth compressing.
const LEAST_SAVING: usize = 10;
/// The blocks that are stored as they are after one that did not. They fill a page of 1 MiB.
const STORED_BLOCKS: usize = 15;

/// The elements of a stream that must give `size` bytes.
pub fn elements(stream: &[u8], size: usize) -> Result<&[u8]> {
    let mut cursor = Cursor::new(stream, PART);
    let claimed = cursor.varint()?;
    cursor.require(claimed == size as u64 && stream.len() - cursor.rest.len() <= LONGEST_LENGTH)?;
    Ok(cursor.rest)
}

#[inline]
pub fn put_literal(out: &mut Vec<u8>, bytes: &[u8]) {
    match bytes.len() {
        0 => {}
        length @ 1..=60 => out.push(((length - 1) << 2) as u8),
        length => {
            out.push(63 << 2);
            out.extend((length as u32 - 1).to_le_bytes());
        }
    }
    out.extend_from_slice(bytes);
}

/// The start of a stream that gives `literal`, and then the `size` bytes of the elements that follow it.
pub fn start_with(literal: &[u8], size: usize) -> Vec<u8> {
    let mut start = Vec::with_capacity(literal.len() + 10);
    put_varint(&mut start, (literal.len() + size) as u64);
    put_literal(&mut start, literal);
    start
}

/// Hashes, random numbers and packed indices barely shrink. Storing them is far quicker, to write and to read.
pub fn compress(
    encoder: &mut snap::raw::Encoder,
    mut plain: &[u8],
    room: &mut Vec<u8>,
) -> Result<Vec<u8>, snap::Error> {
    room.resize(room.len().max(snap::raw::max_compress_len(BLOCK.min(plain.len()))), 0);
    let mut stream = Vec::with_capacity(plain.len() + plain.len() / 64 + 32);
    put_varint(&mut stream, plain.len() as u64);
    while !plain.is_empty() {
        let (block, rest) = plain.split_at(BLOCK.min(plain.len()));
        let length = encoder.compress(block, room)?;
        let first_element = 1 + room.iter().take_while(|&&byte| byte >= 0x80).count();
        stream.extend_from_slice(&room[first_element..length]);
        plain = rest;
        if length > block.len() - block.len() / LEAST_SAVING {
            let (stored, rest) = plain.split_at((STORED_BLOCKS * BLOCK).min(plain.len()));
            for block in stored.chunks(BLOCK) {
                put_literal(&mut stream, block);
            }
            plain = rest;
        }
    }
    stream.shrink_to_fit();
    Ok(stream)
}
