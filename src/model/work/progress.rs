//! How far a call has got.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::model::Table;

/// Clones share one count.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<Mutex<ProgressCounts>>);

/// What `compaction_progress` shows of one call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProgressCounts {
    /// The schema and the name of the table that was begun last.
    pub table: Option<(String, String)>,
    /// It grows with each further round of the call.
    pub rows_planned: u64,
    pub rows_done: u64,
    pub bytes_written: u64,
    rows_ended: u64,
}

impl Progress {
    /// Adds the rows of tasks that are about to start.
    pub fn begin(&self, rows: u64) {
        self.0.lock().rows_planned += rows;
    }

    /// Notes the table whose task begins.
    pub fn enter(&self, table: &Table) {
        self.0.lock().table = Some((table.schema.clone(), table.name.clone()));
    }

    /// A task that starts over writes some rows twice, so the count is capped.
    pub fn wrote(&self, rows: u64, bytes: u64) {
        let mut count = self.0.lock();
        count.rows_done = count.rows_planned.min(count.rows_done + rows);
        count.bytes_written += bytes;
    }

    /// The rows given to `begin` are done with, whether they were written or not.
    pub fn end(&self, rows: u64) {
        let mut count = self.0.lock();
        count.rows_ended += rows;
        count.rows_done = count.rows_done.max(count.rows_ended);
    }

    pub fn count(&self) -> ProgressCounts {
        self.0.lock().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_written_twice_or_never_still_add_up_to_the_plan() {
        let progress = Progress::default();
        for written in [250, 10] {
            progress.begin(100);
            progress.wrote(written, 0);
            progress.end(100);
            assert_eq!(progress.count().rows_done, progress.count().rows_planned);
        }
    }
}
