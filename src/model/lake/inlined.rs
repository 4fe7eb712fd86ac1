//! Rows that DuckLake keeps in the catalog instead of in a file.

use std::sync::Arc;

use crate::model::SnapshotId;

/// The versions of rows that a flush takes from one catalog table of inlined rows: those that one snapshot sees, and
/// those that a DELETE had ended by then.
///
/// That is at most one version of each row. One that an UPDATE has superseded stays in the catalog, because the change
/// feed cannot tell two versions apart in one file.
#[derive(Clone, Debug, PartialEq)]
pub struct InlinedVersions {
    pub catalog_table: String,
    pub seen_at: SnapshotId,
    /// The snapshots of those DELETEs.
    pub deleted_at: Vec<SnapshotId>,
}

/// The inlined rows that a staged file is a copy of.
#[derive(Clone, Debug, PartialEq)]
pub struct InlinedRows {
    pub versions: Arc<InlinedVersions>,
    /// In the order of the file's rows.
    pub row_ids: Arc<[i64]>,
}
