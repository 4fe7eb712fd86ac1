//! What reading a lake's files takes.

use crate::model::Cancel;
use crate::parquet::footer;
use crate::storage::Storage;

/// Any number of threads may use it.
pub struct Files {
    pub storage: Storage,
    /// It remembers schemas, so that files which share one share its parsed form.
    pub footers: footer::FooterParser,
    pub cancel: Cancel,
}
