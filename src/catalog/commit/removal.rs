//! DuckLake's schedule of files to delete.

use crate::catalog::{Catalog, NewRow};
use crate::model::{FileId, Result, Timestamp};

/// Adds `path` and `path_is_relative`. A path inside the folder is relative, so that the lake can be moved.
pub(super) fn with_path(row: NewRow, folder: &str, path: &str) -> NewRow {
    let inside = path.strip_prefix(folder);
    row.with("path", inside.unwrap_or(path)).with("path_is_relative", inside.is_some())
}

impl Catalog {
    pub(in crate::catalog) fn schedule<'a>(
        &self,
        files: impl Iterator<Item = (FileId, &'a str)>,
        time: Timestamp,
    ) -> Result<()> {
        let mut rows = Vec::new();
        for (id, path) in files {
            let row = NewRow::default().with("data_file_id", id.0).with("schedule_start", time);
            rows.push(with_path(row, &self.lake.data_path, path));
        }
        self.insert_rows("ducklake_files_scheduled_for_deletion", &rows)
    }
}
