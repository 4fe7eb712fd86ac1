//! Parquet at the level of pages and physical types, so that every logical type passes through. No I/O here.
//!
//! The `parquet` crate reads and writes footers and bloom filters. It has no way to join chunks without decoding
//! them, nor to bound what a damaged page allocates, so pages are handled here.
//!
//! Each folder builds on those before it: `encoding`, `pages`, `chunks`, `decoded`, `stitch`.

mod checksums;
mod chunks;
mod content;
mod crypto;
mod cursor;
mod decoded;
mod encoding;
pub mod footer;
mod json;
mod leaf;
mod order;
mod pages;
pub mod puffin;
mod stitch;
mod thrift;

#[cfg(test)]
mod tests;

pub use checksums::{ChunkChecksum, ChunkChecksums};
pub use chunks::{Bounds, Chunk, PageMap, Rows, Summary};
pub use crypto::Cipher;
pub use decoded::{Decoded, Pick};
pub use leaf::Leaf;
pub use order::{Order, shared_prefix};
pub use pages::{Codec, Codecs, Page, read_pages};
pub use stitch::{Allowed, ChunkBuilder, Trust};
