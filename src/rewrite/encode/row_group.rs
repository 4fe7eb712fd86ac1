//! A row group that is ready to be written.

use crc32fast::Hasher;

use crate::model::{Delete, Method};
use crate::parquet::Chunk;

pub struct RowGroup {
    pub rows: u64,
    pub chunks: Vec<Chunk>,
    /// The deleted rows that it keeps, by position in it.
    pub deletes: Vec<Delete>,
    /// The id of its first row, as the catalog counts it.
    pub first_id: Option<i64>,
    /// The checksum of its row ids. Only a sort computes it.
    pub id_checksum: Hasher,
    pub by_method: BytesByMethod,
}

impl RowGroup {
    pub fn bytes(&self) -> u64 {
        self.chunks.iter().map(Chunk::bytes).sum()
    }
}

/// The input bytes that took each way.
#[derive(Clone, Copy, Debug, Default)]
pub struct BytesByMethod {
    pub copied: u64,
    pub stitched: u64,
    pub recoded: u64,
}

impl BytesByMethod {
    pub fn add(&mut self, other: Self) {
        self.copied += other.copied;
        self.stitched += other.stitched;
        self.recoded += other.recoded;
    }

    /// The way that most bytes took, and the cheaper of two that are level.
    pub fn method(self) -> Method {
        if self.copied >= self.stitched.max(self.recoded) {
            Method::Copy
        } else if self.stitched >= self.recoded {
            Method::Stitch
        } else {
            Method::Recode
        }
    }
}
