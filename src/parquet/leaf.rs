//! What the pages of one leaf column hold.

use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescriptor;

use super::content::Content;
use super::order::Order;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Leaf {
    pub physical: Physical,
    /// Bytes of one value, with a boolean as one. Zero for byte arrays.
    pub width: usize,
    pub max_definition: u8,
    pub max_repetition: u8,
    pub order: Order,
    pub content: Content,
    /// Whether values outside a dictionary are written in the encodings of Parquet's version 2.
    pub modern: bool,
}

impl Leaf {
    /// A column as a file has it, whose values are not compared.
    pub fn of(column: &ColumnDescriptor) -> Self {
        let physical = column.physical_type();
        let width = match physical {
            Physical::BOOLEAN => 1,
            Physical::INT32 | Physical::FLOAT => 4,
            Physical::INT64 | Physical::DOUBLE => 8,
            Physical::INT96 => 12,
            Physical::BYTE_ARRAY => 0,
            Physical::FIXED_LEN_BYTE_ARRAY => column.type_length().max(1) as usize,
        };
        Self {
            physical,
            width,
            // The limit on nesting keeps the levels within a byte.
            max_definition: column.max_def_level() as u8,
            max_repetition: column.max_rep_level() as u8,
            order: Order::None,
            content: Content::of(column),
            modern: false,
        }
    }

    /// Whether it lies within a list or a map, so that a row may have several entries.
    pub fn is_repeated(&self) -> bool {
        self.max_repetition > 0
    }

    /// The bytes that so many values take in the plain encoding. Byte arrays take at least these, for their lengths.
    pub(super) fn plain_bytes(&self, values: usize) -> usize {
        match self.physical {
            Physical::BOOLEAN => values.div_ceil(8),
            Physical::BYTE_ARRAY => values.saturating_mul(4),
            _ => values.saturating_mul(self.width),
        }
    }

    /// Whether any bytes are valid as its values, so that only their number needs a check.
    pub(super) fn takes_any_bytes(&self) -> bool {
        self.width > 0 && self.content == Content::Any
    }

    /// Whether its order can be applied to its bytes. A FLOAT16, for one, is a float that is stored as two bytes,
    /// and ranking it as a wider float would give false bounds.
    pub(super) fn has_bounds(&self) -> bool {
        match self.order {
            Order::None => false,
            Order::Signed | Order::Unsigned => {
                matches!(self.physical, Physical::BOOLEAN | Physical::INT32 | Physical::INT64)
            }
            Order::Float => matches!(self.physical, Physical::FLOAT | Physical::DOUBLE),
            Order::Bytes => matches!(self.physical, Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY),
            Order::SignedBytes => self.physical == Physical::FIXED_LEN_BYTE_ARRAY,
        }
    }
}
