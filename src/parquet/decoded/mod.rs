//! A column that is decoded in memory: filled from chunks or from other columns, and encoded as a chunk again.

mod column;
mod encode;
mod pick;
mod read;
mod spill;

pub use column::Decoded;
pub use pick::Pick;
pub use read::OpenChunk;
