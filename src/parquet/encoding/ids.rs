//! The numbers by which a page's header names its encoding.

pub const PLAIN: usize = 0;
pub const PLAIN_DICTIONARY: usize = 2;
pub const RLE: usize = 3;
pub const DELTA_BINARY_PACKED: usize = 5;
pub const DELTA_LENGTH_BYTE_ARRAY: usize = 6;
pub const DELTA_BYTE_ARRAY: usize = 7;
pub const RLE_DICTIONARY: usize = 8;
pub const BYTE_STREAM_SPLIT: usize = 9;
