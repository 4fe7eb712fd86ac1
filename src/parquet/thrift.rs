//! As much of Thrift's compact protocol as page headers need, and the checks before a footer is parsed.

use super::cursor::{Cursor, put_signed};
use crate::model::Result;

pub const TRUE: u8 = 1;
pub const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
pub const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
pub const LIST: u8 = 9;
const SET: u8 = 10;
const MAP: u8 = 11;
pub const STRUCT: u8 = 12;

/// Values that are nested deeper are taken for damage, so that skipping one cannot overflow the stack.
const MAX_DEPTH: u8 = 16;

#[derive(Clone, Copy, Default)]
pub struct Field {
    pub id: i64,
    pub kind: u8,
}

pub struct ListHeader {
    pub length: u64,
    pub kind: u8,
}

impl Cursor<'_> {
    /// A 32-bit integer that cannot be negative.
    pub fn size(&mut self) -> Result<usize> {
        let number = self.signed()?;
        self.require((0..=i32::MAX.into()).contains(&number))?;
        Ok(number as usize)
    }

    /// Moves `field`, which begins as the default, to a struct's next field. It says whether there was one.
    /// The caller then reads or skips the value.
    pub fn next_field(&mut self, field: &mut Field) -> Result<bool> {
        let byte = self.byte()?;
        field.kind = byte & 15;
        if field.kind == 0 {
            return Ok(false);
        }
        field.id = match byte >> 4 {
            0 => self.signed()?,
            step => field.id.saturating_add(step.into()),
        };
        Ok(true)
    }

    pub fn list(&mut self) -> Result<ListHeader> {
        let byte = self.byte()?;
        let length = if byte >> 4 == 15 { self.varint()? } else { (byte >> 4).into() };
        Ok(ListHeader { length, kind: byte & 15 })
    }

    /// Skips the value of a field.
    pub fn skip(&mut self, kind: u8) -> Result<()> {
        self.skip_within(kind, MAX_DEPTH)
    }

    fn skip_within(&mut self, kind: u8, depth: u8) -> Result<()> {
        self.require(depth > 0)?;
        match kind {
            TRUE | FALSE => {}
            BYTE => _ = self.take(1)?,
            I16 | I32 | I64 => _ = self.varint()?,
            DOUBLE => _ = self.take(8)?,
            BINARY => {
                let length = self.varint()?;
                self.take(length as usize)?;
            }
            LIST | SET => {
                let list = self.list()?;
                for _ in 0..list.length {
                    self.skip_item(list.kind, depth - 1)?;
                }
            }
            MAP => {
                let length = self.varint()?;
                let kinds = if length > 0 { self.byte()? } else { 0 };
                for _ in 0..length {
                    self.skip_item(kinds >> 4, depth - 1)?;
                    self.skip_item(kinds & 15, depth - 1)?;
                }
            }
            STRUCT => {
                let mut field = Field::default();
                while self.next_field(&mut field)? {
                    self.skip_within(field.kind, depth - 1)?;
                }
            }
            _ => return Err(self.damaged()),
        }
        Ok(())
    }

    /// In a collection a boolean takes a byte. So every item does, and a false length soon ends in an error.
    fn skip_item(&mut self, kind: u8, depth: u8) -> Result<()> {
        self.skip_within(kind.max(BYTE), depth)
    }
}

/// Writes the fields of a struct, whose ids must ascend by at most 15 at a time.
pub struct StructWriter<'a> {
    out: &'a mut Vec<u8>,
    last_id: u8,
}

impl<'a> StructWriter<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, last_id: 0 }
    }

    fn begin_field(&mut self, id: u8, kind: u8) {
        self.out.push((id - self.last_id) << 4 | kind);
        self.last_id = id;
    }

    pub fn integer(&mut self, id: u8, number: i32) {
        self.begin_field(id, I32);
        put_signed(self.out, number.into());
    }

    pub fn boolean(&mut self, id: u8, value: bool) {
        self.begin_field(id, if value { TRUE } else { FALSE });
    }

    pub fn nested(&mut self, id: u8) -> StructWriter<'_> {
        self.begin_field(id, STRUCT);
        StructWriter::new(self.out)
    }

    pub fn end(self) {
        self.out.push(0);
    }
}
