//! How a call rewrites and commits, whatever it has chosen to compact.

use crate::model::Progress;
use crate::rewrite::{Execution, Limits};

#[derive(Clone, Debug)]
pub struct Options {
    pub limits: Limits,
    pub verify: bool,
    pub check_pages: bool,
    pub keep_imported_files: bool,
    /// The caller's settings, as the table options that they override.
    pub overrides: Vec<(String, String)>,
    pub progress: Progress,
}

impl Options {
    /// For a task that runs alone, and whose writes nobody counts.
    pub(super) fn execution(&self) -> Execution<'static> {
        Execution { verify: self.verify, check_pages: self.check_pages, ..Execution::default() }
    }
}
