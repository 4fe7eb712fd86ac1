//! How one process takes part.

use std::time::Duration;

use crate::compact::{Budget, Options};

/// But for `options`, each field is the SQL argument of its name.
#[derive(Clone, Debug)]
pub struct Settings {
    pub workers: usize,
    pub check_interval: Duration,
    pub worker_timeout: Duration,
    pub cleaner_retention: Option<Duration>,
    pub pool: Option<String>,
    pub initiator: bool,
    pub cleaner: bool,
    /// Left out, each table's stored policy decides, and else pages are checked.
    pub check_pages: Option<bool>,
    pub keep_imported_files: Option<bool>,
    /// For all workers together, in each round.
    pub budget: Budget,
    /// For each worker.
    pub options: Options,
}
