//! Which of a table's columns are recoded although they could be stitched. Values that repeat too seldom for a
//! dictionary in each input may do so often enough in a full row group, and only a trial tells.

use parking_lot::Mutex;

use crate::model::FieldId;

/// A choice holds for row groups of up to this many times the rows that it was tried on.
const REACH: u64 = 4;

#[derive(Default)]
pub struct Advice(Mutex<foldhash::HashMap<FieldId, RecodeChoice>>);

struct RecodeChoice {
    recode: bool,
    rows: u64,
}

impl Advice {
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
