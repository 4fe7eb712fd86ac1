//! A raw form of a decoded column, for a temporary file that the same process reads again.

use super::column::Decoded;
use crate::model::Result;
use crate::parquet::content::Content;
use crate::parquet::cursor::{Cursor, put_varint};
use crate::parquet::encoding::ids;
use crate::parquet::leaf::Leaf;

impl Decoded {
    /// Appends the column, without its index of rows.
    pub fn write_to(&self, out: &mut Vec<u8>) {
        put_varint(out, self.rows as u64);
        put_varint(out, self.levels.entries as u64);
        put_bytes(out, &self.levels.repetition);
        put_bytes(out, &self.levels.definition);
        put_varint(out, self.pool.len() as u64);
        put_bytes(out, &self.pool.bytes);
        out.push(self.has_places.into());
        put_varint(out, 4 * self.places.len() as u64);
        out.extend(self.places.iter().flat_map(|place| place.to_le_bytes()));
    }

    /// Reads what one `write_to` wrote, and moves `bytes` past it.
    pub fn read_from(leaf: Leaf, bytes: &mut &[u8]) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, "a temporary file");
        let mut column = Self::new(leaf);
        column.rows = cursor.varint()? as usize;
        column.levels.entries = cursor.varint()? as usize;
        column.levels.repetition = take_bytes(&mut cursor)?.to_vec();
        column.levels.definition = take_bytes(&mut cursor)?.to_vec();
        let pooled = cursor.varint()? as usize;
        let pool = take_bytes(&mut cursor)?;
        if leaf.width == 0 {
            column.pool.decode(Leaf { content: Content::Any, ..leaf }, ids::PLAIN, pool, pooled)?;
        } else {
            column.pool.bytes = pool.to_vec();
        }
        column.has_places = cursor.byte()? == 1;
        column.places = take_bytes(&mut cursor)?.as_chunks().0.iter().map(|&place| u32::from_le_bytes(place)).collect();
        *bytes = cursor.rest;
        Ok(column)
    }
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

fn take_bytes<'a>(cursor: &mut Cursor<'a>) -> Result<&'a [u8]> {
    let length = cursor.varint()?;
    cursor.take(length as usize)
}
