//! Parquet at the level of pages and physical types, so that every logical type passes through. No I/O here.
//!
//! The `parquet` crate reads and writes footers and bloom filters. It has no way to move a page without decoding
//! it, nor to bound what a damaged one allocates, so pages are handled here.

mod codec;
mod crypto;
mod decoded;
mod delta;
mod dictionary;
pub mod footer;
mod page;
pub mod puffin;
mod recode;
mod rle;
mod short_pages;
mod stitch;
mod summary;
mod thrift;
mod unpack;
mod values;

#[cfg(test)]
mod tests;

pub use codec::{Codec, Codecs};
pub use crypto::Cipher;
pub use decoded::{Decoded, Pick, Rows};
pub use page::{Page, read_pages};
pub use recode::Recoder;
pub use stitch::{can_stitch, stitch};
pub use summary::{Bounds, Order, Summary};

use parquet::basic::Type as Physical;

use crate::model::Error;

/// What the pages of one leaf column hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Leaf {
    pub physical: Physical,
    /// Bytes of one value, with a boolean as one. Zero for byte arrays.
    pub width: usize,
    pub max_definition: u8,
    pub max_repetition: u8,
    pub order: Order,
    /// Whether values outside a dictionary may take the encodings of Parquet's version 2.
    pub modern: bool,
}

impl Leaf {
    /// Whether it lies within a list or a map, so that a row may have several entries.
    pub fn is_repeated(&self) -> bool {
        self.max_repetition > 0
    }

    /// A column as a file has it, whose values are not compared.
    pub fn of(column: &parquet::schema::types::ColumnDescriptor) -> Self {
        let width = match column.physical_type() {
            Physical::BOOLEAN => 1,
            Physical::INT32 | Physical::FLOAT => 4,
            Physical::INT64 | Physical::DOUBLE => 8,
            Physical::INT96 => 12,
            Physical::BYTE_ARRAY => 0,
            Physical::FIXED_LEN_BYTE_ARRAY => column.type_length().max(1) as usize,
        };
        // The limit on nesting keeps the levels within a byte.
        let (max_definition, max_repetition) = (column.max_def_level() as u8, column.max_rep_level() as u8);
        Self {
            physical: column.physical_type(),
            width,
            max_definition,
            max_repetition,
            order: Order::None,
            modern: false,
        }
    }
}

/// One leaf column of one row group, decrypted but still compressed.
#[derive(Clone, Debug, Default)]
pub struct Chunk {
    /// The dictionary page comes first, if there is one.
    pub pages: Vec<Page>,
    pub codec: Codec,
    pub summary: Summary,
    /// The serialised bloom filter of a chunk that we built.
    pub bloom: Option<Vec<u8>>,
}

impl Chunk {
    pub fn bytes(&self) -> u64 {
        (self.pages.iter().map(|page| page.body.len()).sum::<usize>() + self.bloom.as_ref().map_or(0, Vec::len)) as u64
    }

    pub fn uncompressed_bytes(&self) -> u64 {
        self.pages.iter().map(|page| page.uncompressed_size as u64).sum()
    }

    pub fn is_all_dictionary(&self) -> bool {
        self.pages.iter().all(|page| page.is_dictionary() || page.has_indices())
    }
}

fn damaged(part: &str) -> Error {
    Error::format(format!("{part} is damaged"))
}
