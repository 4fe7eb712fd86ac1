//! DuckLake's schedule of files to delete.

use crate::catalog::{Catalog, NewRow};
use crate::model::{Cancel, FileId, Result, Timestamp};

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

    /// Removes remote files that no catalog row names. DuckDB's C API cannot delete, but DuckLake's clean-up can:
    /// the files are scheduled as of 1970, so that it takes them and no others.
    pub fn remove_through_ducklake(&self, paths: &[&str]) -> Result<()> {
        // The clean-up removes its rows by id, so these ids lie far above the lake's own.
        let files: Vec<_> = paths.iter().map(|&path| (FileId(fastrand::i64(1 << 62..)), path)).collect();
        self.patiently(&Cancel::default(), |_| self.schedule(files.iter().copied(), Timestamp(0)))?;
        let sql = "CALL system.main.ducklake_cleanup_old_files($1, older_than => TIMESTAMPTZ '1970-01-02 00:00:00+00')";
        self.connection().execute(sql, &[self.lake.name.as_str().into()])
    }
}
