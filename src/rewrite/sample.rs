//! A trial builds only its first row groups, and judges the others by their footers.

use std::sync::atomic::{AtomicU64, Ordering};

use super::input::Piece;
use crate::model::Rewritten;
use crate::model::size::MIB;

/// The input bytes that a trial rewrites.
pub const SAMPLE_BYTES: u64 = 16 * MIB;

#[derive(Default)]
pub struct Sample {
    taken_bytes: AtomicU64,
    passed_bytes: AtomicU64,
}

impl Sample {
    /// Whether a row group of these pieces is to be built.
    pub fn takes(&self, pieces: &[Piece]) -> bool {
        let takes = self.taken_bytes.load(Ordering::Relaxed) < SAMPLE_BYTES;
        let count = if takes { &self.taken_bytes } else { &self.passed_bytes };
        count.fetch_add(pieces.iter().map(Piece::kept_bytes).sum(), Ordering::Relaxed);
        takes
    }

    /// Adds what the row groups that were passed over would have taken.
    pub fn complete(self, rewritten: &mut Rewritten) {
        let passed_per_taken = self.passed_bytes.into_inner() as f64 / self.taken_bytes.into_inner().max(1) as f64;
        for output in &mut rewritten.outputs {
            let data_bytes = output.stored.size - output.stored.footer_size;
            output.stored.size += (data_bytes as f64 * passed_per_taken) as u64;
        }
    }
}
