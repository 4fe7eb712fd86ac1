//! Which of a table's columns are recoded although they could be stitched. Values that repeat too seldom for a
//! dictionary in each input may do so often enough in a full row group, and only a trial tells.

use parking_lot::Mutex;

use crate::model::FieldId;

/// A recommendation holds for row groups of up to this many times the rows that it was tried on.
const REACH: u64 = 4;

#[derive(Default)]
pub struct Advice(Mutex<foldhash::HashMap<FieldId, Recommendation>>);

struct Recommendation {
    recode: bool,
    rows: u64,
}

impl Advice {
    /// `None` where a trial is due.
    pub fn recodes(&self, field: FieldId, rows: u64) -> Option<bool> {
        let recommendations = self.0.lock();
        recommendations
            .get(&field)
            .filter(|recommendation| recommendation.recode || rows <= recommendation.rows * REACH)
            .map(|recommendation| recommendation.recode)
    }

    pub fn note(&self, field: FieldId, rows: u64, recode: bool) {
        self.0.lock().insert(field, Recommendation { recode, rows });
    }
}
