//! Removes files. DuckDB's C API cannot, but DuckLake's clean-up can: the files are scheduled as of 1970, so that it
//! takes them and no others.

use std::time::{Duration, Instant};

use crate::catalog::read::tables::path_under;
use crate::catalog::{Catalog, classify, id_list};
use crate::model::{Cancel, Error, FileId, Result, Timestamp};

/// How long a removal is repeated while other transactions get in its way.
const PATIENCE: Duration = Duration::from_secs(30);

impl Catalog {
    /// A file that is gone already is no error.
    pub(super) fn remove_files(&self, paths: &[&str], cancel: &Cancel) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        if !self.lake.through_ducklake {
            let name = &self.lake.name;
            let problem = format!("'{name}' is attached as a plain database; to remove files, attach it as a DuckLake");
            return Err(Error::Lake(problem));
        }
        let start = Instant::now();
        let removed = loop {
            match self.remove_through_ducklake(paths) {
                Err(Error::Busy { .. }) if start.elapsed() < PATIENCE && cancel.check().is_ok() => {
                    std::thread::sleep(Duration::from_millis(fastrand::u64(5..100)));
                }
                result => break result,
            }
        };
        if removed.is_err() {
            // Left as due, the files would fail each later removal too, or go in spite of `no_cleanup`.
            self.patiently(&Cancel::default(), |_| self.withdraw_from_removal(paths))?;
        }
        removed
    }

    fn remove_through_ducklake(&self, paths: &[&str]) -> Result<()> {
        // The clean-up removes its rows by id, so these ids lie far above the lake's own.
        let files: Vec<_> = paths.iter().map(|&path| (FileId(fastrand::i64(1 << 62..)), path)).collect();
        self.patiently(&Cancel::default(), |_| self.schedule(files.iter().copied(), Timestamp(0)))?;
        let sql = "CALL system.main.ducklake_cleanup_old_files($1, older_than => TIMESTAMPTZ '1970-01-02 00:00:00+00')";
        self.connection().execute(sql, &[self.lake.name.as_str().into()]).map_err(classify)
    }

    fn withdraw_from_removal(&self, paths: &[&str]) -> Result<()> {
        let paths: foldhash::HashSet<&str> = paths.iter().copied().collect();
        let sql = "SELECT data_file_id, path, path_is_relative FROM {lake}.ducklake_files_scheduled_for_deletion
                   WHERE schedule_start::TIMESTAMPTZ = $1::TIMESTAMPTZ";
        let mut ids = Vec::new();
        self.for_each(sql, &[Timestamp(0).to_string().into()], |row| {
            if paths.contains(path_under(&self.lake.data_path, row)?.as_str()) {
                ids.push(row.get("data_file_id")?);
            }
            Ok(())
        })?;
        let sql = "DELETE FROM {lake}.ducklake_files_scheduled_for_deletion WHERE data_file_id IN $1";
        self.execute(sql, &[id_list(ids)])
    }
}
