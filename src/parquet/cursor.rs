//! A cursor over untrusted bytes, and the integers of variable length that Thrift and the encodings share.

use crate::model::{Error, Result};

#[cold]
pub fn damaged(part: &str) -> Error {
    Error::format(format!("{part} is damaged"))
}

pub struct Cursor<'a> {
    pub rest: &'a [u8],
    /// What is being read, for the error.
    part: &'static str,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], part: &'static str) -> Self {
        Self { rest: bytes, part }
    }

    pub fn damaged(&self) -> Error {
        damaged(self.part)
    }

    #[inline]
    pub fn require(&self, holds: bool) -> Result<()> {
        if holds { Ok(()) } else { Err(self.damaged()) }
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..count).ok_or_else(|| self.damaged())
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    /// A length of four bytes.
    #[inline]
    pub fn length(&mut self) -> Result<usize> {
        let bytes = self.take(4)?;
        Ok(u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]) as usize)
    }

    /// Bytes that follow their `length`.
    #[inline]
    pub fn counted(&mut self) -> Result<&'a [u8]> {
        let length = self.length()?;
        self.take(length)
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..70).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(self.damaged())
    }

    /// A varint whose lowest bit is the sign.
    pub fn signed(&mut self) -> Result<i64> {
        let number = self.varint()?;
        Ok((number >> 1) as i64 ^ -((number & 1) as i64))
    }
}

#[inline]
pub fn put_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub fn put_signed(out: &mut Vec<u8>, number: i64) {
    put_varint(out, ((number << 1) ^ (number >> 63)) as u64);
}

/// A little-endian value of at most eight bytes as a number, without its sign.
#[inline]
pub fn word(value: &[u8]) -> u64 {
    match *value {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => value.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}
