//! A cursor over untrusted bytes, and as much of Thrift's compact protocol as page headers need.

use super::damaged;
use crate::model::Result;

pub const TRUE: u8 = 1;
pub const I32: u8 = 5;
pub const LIST: u8 = 9;
pub const STRUCT: u8 = 12;

pub struct Cursor<'a> {
    pub rest: &'a [u8],
    /// What is being read, for the error.
    part: &'static str,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], part: &'static str) -> Self {
        Self { rest: bytes, part }
    }

    pub fn require(&self, holds: bool) -> Result<()> {
        if holds { Ok(()) } else { Err(damaged(self.part)) }
    }

    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..count).ok_or_else(|| damaged(self.part))
    }

    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    /// Bytes that follow their length, which takes four.
    pub fn counted(&mut self) -> Result<&'a [u8]> {
        let length = self.take(4)?;
        self.take(u32::from_le_bytes([length[0], length[1], length[2], length[3]]) as usize)
    }

    pub fn varint(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..70).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(damaged(self.part))
    }

    pub fn signed(&mut self) -> Result<i64> {
        self.varint().map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
    }

    /// A 32-bit integer that cannot be negative.
    pub fn size(&mut self) -> Result<usize> {
        let number = self.signed()?;
        self.require((0..=i32::MAX.into()).contains(&number)).map(|()| number as usize)
    }

    /// The id and the type of a struct's next field, given the id of the last.
    pub fn field(&mut self, last: i64) -> Result<Option<(i64, u8)>> {
        let byte = self.byte()?;
        Ok(match (byte >> 4, byte & 15) {
            (_, 0) => None,
            (0, kind) => Some((self.signed()?, kind)),
            (step, kind) => Some((last.saturating_add(step.into()), kind)),
        })
    }

    /// Reads a struct. `read` is given each field's id and type, and says whether it has read the value.
    pub fn fields(&mut self, mut read: impl FnMut(&mut Self, i64, u8) -> Result<bool>) -> Result<()> {
        let mut last = 0;
        while let Some((id, kind)) = self.field(last)? {
            if !read(self, id, kind)? {
                self.skip(kind, 16)?;
            }
            last = id;
        }
        Ok(())
    }

    /// The length and the item type of a list.
    pub fn list(&mut self) -> Result<(u64, u8)> {
        let byte = self.byte()?;
        Ok((if byte >> 4 == 15 { self.varint()? } else { (byte >> 4).into() }, byte & 15))
    }

    pub fn skip(&mut self, kind: u8, depth: u8) -> Result<()> {
        self.require(depth > 0)?;
        match kind {
            1 | 2 => Ok(()),
            3 => self.take(1).map(drop),
            4..=6 => self.varint().map(drop),
            7 => self.take(8).map(drop),
            8 => self.varint().and_then(|length| self.take(length as usize)).map(drop),
            // In a list a boolean takes a byte.
            LIST | 10 => {
                self.list().and_then(|(count, kind)| (0..count).try_for_each(|_| self.skip(kind.max(3), depth - 1)))
            }
            STRUCT => {
                while let Some((_, kind)) = self.field(0)? {
                    self.skip(kind, depth - 1)?;
                }
                Ok(())
            }
            _ => Err(damaged(self.part)),
        }
    }
}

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
