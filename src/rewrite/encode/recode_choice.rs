//! Which of a table's columns are recoded although they could be stitched. Values that repeat too seldom for a
//! dictionary in each input may do so often enough in a full row group, and only a trial tells.

use parking_lot::Mutex;

use crate::model::FieldId;
use crate::parquet::Chunk;

/// A choice holds for row groups of up to this many times the rows that it was tried on.
const REACH: u64 = 4;

/// For each field of one table, what the last trial found.
#[derive(Default)]
pub struct RecodeChoices(Mutex<foldhash::HashMap<FieldId, RecodeChoice>>);

struct RecodeChoice {
    recode: bool,
    rows: u64,
}

impl RecodeChoices {
    /// `None` where a trial is due.
    pub fn recodes(&self, field: FieldId, rows: u64) -> Option<bool> {
        let choices = self.0.lock();
        choices.get(&field).filter(|choice| choice.recode || rows <= choice.rows * REACH).map(|choice| choice.recode)
    }

    /// Remembers what a trial on so many rows found.
    pub fn note(&self, field: FieldId, rows: u64, recode: bool) {
        self.0.lock().insert(field, RecodeChoice { recode, rows });
    }
}

/// The shares of a row group's bytes that may be left unsaved in order to stitch: in storage, and for a scan to
/// decompress.
const STORED_WASTE: f64 = 0.05;
const UNCOMPRESSED_WASTE: f64 = 0.10;

/// The bytes that recoding a column would save.
pub struct Saving {
    pub column: usize,
    pub recoded: Chunk,
    stored: u64,
    uncompressed: u64,
}

impl Saving {
    pub fn new(column: usize, stitched: &Chunk, recoded: Chunk) -> Self {
        let stored = stitched.bytes().saturating_sub(recoded.bytes());
        let uncompressed = stitched.uncompressed_bytes().saturating_sub(recoded.uncompressed_bytes());
        Self { column, recoded, stored, uncompressed }
    }
}

/// Passes over the smallest savings for as long as they add up to no more than the waste that is allowed.
pub fn worth_taking(mut savings: Vec<Saving>, chunks: &[Chunk]) -> Vec<Saving> {
    let mut best_stored: u64 = chunks.iter().map(Chunk::bytes).sum();
    let mut best_uncompressed: u64 = chunks.iter().map(Chunk::uncompressed_bytes).sum();
    for saving in &savings {
        best_stored -= saving.stored;
        best_uncompressed -= saving.uncompressed;
    }
    let mut spare_stored = best_stored as f64 * STORED_WASTE;
    let mut spare_uncompressed = best_uncompressed as f64 * UNCOMPRESSED_WASTE;
    savings.sort_by_key(|saving| (saving.stored, saving.uncompressed));
    let mut taken = Vec::new();
    for saving in savings {
        spare_stored -= saving.stored as f64;
        spare_uncompressed -= saving.uncompressed as f64;
        if spare_stored < 0.0 || spare_uncompressed < 0.0 {
            taken.push(saving);
        }
    }
    taken
}
