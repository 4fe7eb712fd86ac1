//! A trial builds only its first row groups, and judges the others by their footers.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::model::size::MIB;
use crate::model::{Output, Rewritten};

/// The input bytes that a trial rewrites.
pub const SAMPLE_BYTES: u64 = 16 * MIB;

#[derive(Default)]
pub struct Sample {
    taken: AtomicU64,
    passed: AtomicU64,
}

impl Sample {
    /// Whether a row group that keeps so many input bytes is to be built.
    pub fn takes(&self, bytes: u64) -> bool {
        let takes = self.taken.load(Relaxed) < SAMPLE_BYTES;
        if takes { &self.taken } else { &self.passed }.fetch_add(bytes, Relaxed);
        takes
    }

    /// Adds what the row groups that were passed over would have taken.
    pub fn complete(&self, mut rewritten: Rewritten) -> Rewritten {
        let more = self.passed.load(Relaxed) as f64 / self.taken.load(Relaxed).max(1) as f64;
        for Output { stored, .. } in &mut rewritten.outputs {
            stored.size += ((stored.size - stored.footer_size) as f64 * more) as u64;
        }
        rewritten
    }
}
