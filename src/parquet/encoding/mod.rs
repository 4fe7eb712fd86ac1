//! Parquet's encodings of levels and values, before compression.

pub mod delta;
mod dictionary;
pub mod ids;
mod levels;
pub mod rle;
mod values;

pub use dictionary::Dictionary;
pub use levels::{EncodedLevels, LevelCounts, Levels, count_level};
pub use values::{Values, check_size};
