//! Reads a Snappy stream: all of it, only its start, or only to validate it. The `snap` crate can do just the first,
//! and takes half as long again for text.
//!
//! Most elements are a few bytes long, so the time goes into finding the next one and into guessing its kind. Here the
//! ends of all possible elements in a window are computed at once, and a literal and a copy take the same instructions.

use std::hint::select_unpredictable;

use super::snappy::{PART, elements};
use crate::model::Result;
use crate::parquet::cursor::{Cursor, word};

/// The bytes of a stream in which elements are found at once. A short element's end in it fits one byte.
const WINDOW: usize = 224;
/// The most bytes that a short element gives. So many are moved for each, and the next overwrites the surplus.
const SHORT: usize = 16;
const LONGEST_COPY: usize = 64;
/// The room that an output needs after its end, for such a surplus.
pub const SLACK: usize = 2 * LONGEST_COPY;

/// Refuses a stream that does not give exactly `size` bytes.
pub fn check(stream: &[u8], size: usize) -> Result<()> {
    read(elements(stream, size)?, size, None)
}

/// As `check`, and gives the bytes. `out` has room for `size` and `SLACK`.
pub fn decompress(stream: &[u8], size: usize, out: &mut [u8]) -> Result<()> {
    read(elements(stream, size)?, size, Some(out))
}

/// Fills `out` with the first `wanted` of a stream's `size` bytes.
pub fn read_start(stream: &[u8], size: usize, wanted: usize, out: &mut Vec<u8>) -> Result<()> {
    let mut cursor = Cursor::new(elements(stream, size)?, PART);
    cursor.require(wanted <= size)?;
    out.clear();
    while out.len() < wanted {
        let position = out.len();
        match Element::read(&mut cursor, position)? {
            Element::Literal(bytes) => out.extend_from_slice(&bytes[..bytes.len().min(wanted - position)]),
            Element::Copy { length, distance } => {
                out.resize(position + SLACK, 0);
                copy(out, position, length, distance);
                out.truncate(wanted.min(position + length));
            }
        }
    }
    Ok(())
}

enum Element<'a> {
    Literal(&'a [u8]),
    Copy { length: usize, distance: usize },
}

impl<'a> Element<'a> {
    /// Reads the element that follows `position` bytes of output.
    #[inline(always)]
    fn read(cursor: &mut Cursor<'a>, position: usize) -> Result<Self> {
        let tag = usize::from(cursor.byte()?);
        let upper = tag >> 2;
        let (length, distance) = match tag & 3 {
            0 => {
                let length = 1 + if upper < 60 { upper } else { word(cursor.take(upper - 59)?) as usize };
                return cursor.take(length).map(Self::Literal);
            }
            1 => (4 + (upper & 7), (tag >> 5) << 8 | usize::from(cursor.byte()?)),
            2 => (1 + upper, word(cursor.take(2)?) as usize),
            _ => (1 + upper, cursor.length()?),
        };
        cursor.require((1..=position).contains(&distance))?;
        Ok(Self::Copy { length, distance })
    }
}

/// A copy may overlap its own output, and then repeats it.
#[inline(always)]
fn copy(out: &mut [u8], position: usize, length: usize, distance: usize) {
    let source = position - distance;
    let mut end = position;
    while end < position + length {
        out.copy_within(source..source + LONGEST_COPY, end);
        end += end - source;
    }
}

/// What an element's first byte says. A literal has the distance zero.
#[derive(Clone, Copy)]
struct Tag {
    length: u8,
    /// From this distance on the element is short, and does not overlap its own output.
    least_distance: u8,
    /// The bits of the distance that are in the tag, and those that are in the next two bytes.
    own_bits: u16,
    next_bits: u32,
}

static TAGS: [Tag; 256] = {
    let not_short = Tag { length: 0, least_distance: 1, own_bits: 0, next_bits: 0 };
    let mut tags = [not_short; 256];
    let mut tag = 0;
    while tag < tags.len() {
        let upper = (tag >> 2) as u8;
        let length = if tag & 3 == 1 { 4 + (upper & 7) } else { 1 + upper };
        tags[tag] = match tag & 3 {
            _ if length as usize > SHORT => not_short,
            0 => Tag { length, least_distance: 0, own_bits: 0, next_bits: 0 },
            1 => Tag { length, least_distance: length, own_bits: (tag as u16 >> 5) << 8, next_bits: 0xff },
            2 => Tag { length, least_distance: length, own_bits: 0, next_bits: 0xffff },
            _ => not_short,
        };
        tag += 1;
    }
    tags
};

/// It is compiled once with an output, and once without.
#[inline(always)]
fn read(elements: &[u8], size: usize, out: Option<&mut [u8]>) -> Result<()> {
    let mut cursor = Cursor::new(elements, PART);
    // With these two bounds in sight, the compiler checks none for a short element.
    cursor.require(u32::try_from(size).is_ok())?;
    let mut out = out.map(|out| &mut out[..size + SLACK]);
    let mut position = 0;
    let mut ends = [0u8; WINDOW];
    while let Some(window) = cursor.rest.first_chunk::<{ WINDOW + 1 + SHORT }>() {
        // Where a short element would end if it began at each byte. This loop is vectorised.
        for (start, (end, &tag)) in ends.iter_mut().zip(window).enumerate() {
            *end = (start as u8).wrapping_add(if tag & 3 == 0 { 2 + (tag >> 2) } else { 1 + (tag & 3) });
        }
        let mut start = 0;
        while start < WINDOW {
            let tag = TAGS[usize::from(window[start])];
            let next = u32::from(u16::from_le_bytes([window[start + 1], window[start + 2]]));
            let distance = (next & tag.next_bits | u32::from(tag.own_bits)) as usize;
            if distance < tag.least_distance.into() || distance > position || position > size {
                let mut element = Cursor::new(&cursor.rest[start..], PART);
                position += read_any(&mut element, position, size, out.as_deref_mut())?;
                start = cursor.rest.len() - element.rest.len();
                continue;
            }
            if let Some(out) = &mut out {
                let source = select_unpredictable(
                    distance == 0,
                    &window[start + 1..][..SHORT],
                    &out[position - distance..position - distance + SHORT],
                );
                let mut bytes = [0; SHORT];
                bytes.copy_from_slice(source);
                out[position..position + SHORT].copy_from_slice(&bytes);
            }
            position += usize::from(tag.length);
            start = ends[start].into();
        }
        cursor.take(start)?;
    }
    while !cursor.rest.is_empty() {
        position += read_any(&mut cursor, position, size, out.as_deref_mut())?;
    }
    cursor.require(position == size)
}

/// Reads one element of any kind, and gives the length of its output.
#[inline(always)]
fn read_any(cursor: &mut Cursor, position: usize, size: usize, out: Option<&mut [u8]>) -> Result<usize> {
    let element = Element::read(cursor, position)?;
    let length = match element {
        Element::Literal(bytes) => bytes.len(),
        Element::Copy { length, .. } => length,
    };
    cursor.require(position + length <= size)?;
    match (element, out) {
        (Element::Literal(bytes), Some(out)) => out[position..][..length].copy_from_slice(bytes),
        (Element::Copy { distance, .. }, Some(out)) => copy(out, position, length, distance),
        (_, None) => {}
    }
    Ok(length)
}
