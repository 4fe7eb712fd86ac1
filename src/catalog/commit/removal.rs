//! DuckLake's schedule of files to delete.

use crate::catalog::Catalog;
use crate::host::{Type, Value};
use crate::model::{Cancel, FileId, Result, Timestamp};

/// A row's `path` and `path_is_relative`.
pub(in crate::catalog) fn relative_to(folder: &str, path: &str) -> [Value; 2] {
    let inside = path.strip_prefix(folder);
    [inside.unwrap_or(path).into(), inside.is_some().into()]
}

impl Catalog {
    pub(in crate::catalog) fn schedule<'a>(
        &self,
        files: impl Iterator<Item = (FileId, &'a str)>,
        time: Timestamp,
    ) -> Result<()> {
        let columns = [
            ("data_file_id", Type::Int),
            ("path", Type::Text),
            ("path_is_relative", Type::Bool),
            ("schedule_start", Type::Time),
        ];
        let rows = files.map(|(id, path)| {
            let [path, relative] = relative_to(&self.lake.data_path, path);
            vec![id.0.into(), path, relative, time.into()]
        });
        self.insert("ducklake_files_scheduled_for_deletion", &columns, rows)
    }

    /// Removes remote files that no catalog row names. DuckDB's C API cannot delete, but DuckLake's clean-up can:
    /// the files are scheduled as of 1970, so that it takes them and no others.
    pub fn remove_through_ducklake(&self, paths: &[&str]) -> Result<()> {
        // Far above the lake's own ids, by which the clean-up removes its rows.
        let files = || paths.iter().map(|&path| (FileId(fastrand::i64(1 << 62..)), path));
        self.patiently(&Cancel::default(), |_| self.schedule(files(), Timestamp(0)))?;
        let sql = "CALL system.main.ducklake_cleanup_old_files($1, older_than => TIMESTAMPTZ '1970-01-02 00:00:00+00')";
        self.connection().execute(sql, &[self.lake.name.as_str().into()])
    }
}
