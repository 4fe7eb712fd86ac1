//! The imported files whose rows leave the catalog. DuckLake then forgets that it did not write them.

use super::own_tables::OwnTable;
use crate::catalog::read::tables::path_under;
use crate::catalog::{Catalog, id_list};
use crate::host::Row;
use crate::model::{Cancel, FileId, Result, TableId, Timestamp};
use crate::storage::spelling::FileSet;

pub(in crate::catalog) const IMPORTS: OwnTable = OwnTable {
    name: "lake_compactor_import",
    steps: &["CREATE TABLE {lake}.lake_compactor_import
              (file_id BIGINT NOT NULL, table_id BIGINT, path VARCHAR NOT NULL, in_data_path BIGINT NOT NULL,
               handed_over BIGINT NOT NULL, since BIGINT NOT NULL)"],
};

/// The noted files that the catalog names no longer, as `i`.
pub(in crate::catalog) const LEFT_IMPORTS: &str = "{lake}.lake_compactor_import i
    WHERE NOT EXISTS (SELECT 1 FROM {lake}.ducklake_data_file f WHERE f.data_file_id = i.file_id)
      AND NOT EXISTS (SELECT 1 FROM {lake}.ducklake_files_scheduled_for_deletion s WHERE s.data_file_id = i.file_id)";

/// What is noted of an imported file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Import {
    /// `None` where DuckLake had forgotten that too.
    pub table: Option<TableId>,
    /// Whether it was compacted under `keep_imported_files => false`.
    pub handed_over: bool,
}

/// Imported files that the catalog names no longer.
pub struct LeftImports {
    pub table: Option<TableId>,
    pub handed_over: bool,
    pub files: SomeFiles,
}

/// Some files, with the path of one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SomeFiles {
    pub count: u64,
    pub example: String,
}

impl SomeFiles {
    pub fn add(&mut self, path: &str) {
        if self.count == 0 {
            self.example = path.into();
        }
        self.count += 1;
    }
}

impl Catalog {
    /// Notes these data files, inside the open transaction and while the catalog still has their rows.
    pub(in crate::catalog) fn note_imports(&self, files: Vec<FileId>, handed_over: bool) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        self.prepare_own_table(&IMPORTS)?;
        let sql = "INSERT INTO {lake}.lake_compactor_import (file_id, table_id, path, in_data_path, handed_over, since)
                   SELECT DISTINCT f.data_file_id, f.table_id,
                          CASE WHEN NOT f.path_is_relative::BOOLEAN THEN f.path
                               WHEN NOT t.path_is_relative::BOOLEAN THEN concat(t.path, f.path)
                               ELSE concat(s.path, t.path, f.path) END,
                          CASE WHEN NOT (f.path_is_relative::BOOLEAN AND t.path_is_relative::BOOLEAN
                                         AND s.path_is_relative::BOOLEAN) THEN 0 ELSE 1 END,
                          $2::BIGINT, $3::BIGINT
                   FROM {lake}.ducklake_data_file f JOIN {lake}.ducklake_table t ON t.table_id = f.table_id
                   JOIN {lake}.ducklake_schema s ON s.schema_id = t.schema_id
                   WHERE f.data_file_id IN $1
                     AND NOT EXISTS (SELECT 1 FROM {lake}.lake_compactor_import i WHERE i.file_id = f.data_file_id)";
        self.execute(sql, &[id_list(files), i64::from(handed_over).into(), Timestamp::now().0.into()])
    }

    /// Notes the imported files that an expiry may free.
    pub fn note_ended_imports(&self, cancel: &Cancel) -> Result<()> {
        let sql = "SELECT data_file_id FROM {lake}.ducklake_data_file
                   WHERE mapping_id IS NOT NULL AND end_snapshot IS NOT NULL";
        self.patiently(cancel, |_| self.note_imports(self.query(sql, &[], |row| row.get("data_file_id"))?, false))
    }

    /// Moves files from DuckLake's schedule into our notes, so that its own clean-up spares them too.
    pub fn keep_as_imports(&self, files: &[FileId], cancel: &Cancel) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let parameters = [id_list(files.iter().copied()), Timestamp::now().0.into()];
        self.patiently(cancel, |_| {
            self.prepare_own_table(&IMPORTS)?;
            self.execute("UPDATE {lake}.lake_compactor_import SET since = $2 WHERE file_id IN $1", &parameters)?;
            let sql = "INSERT INTO {lake}.lake_compactor_import (file_id, path, in_data_path, handed_over, since)
                       SELECT data_file_id, path, CASE WHEN NOT path_is_relative::BOOLEAN THEN 0 ELSE 1 END, 0, $2::BIGINT
                       FROM {lake}.ducklake_files_scheduled_for_deletion s WHERE data_file_id IN $1
                         AND NOT EXISTS (SELECT 1 FROM {lake}.lake_compactor_import i WHERE i.file_id = s.data_file_id)";
            self.execute(sql, &parameters)?;
            self.unschedule(files, cancel)
        })
    }

    /// The noted files that an expiry has scheduled for deletion although nobody handed them over.
    pub fn scheduled_imports(&self, cancel: &Cancel) -> Result<Vec<(FileId, Option<TableId>)>> {
        let sql = "SELECT i.file_id, i.table_id FROM {lake}.lake_compactor_import i
                   JOIN {lake}.ducklake_files_scheduled_for_deletion s ON s.data_file_id = i.file_id
                   WHERE i.handed_over = 0";
        self.query_imports(sql, cancel, |row| Ok((row.get("file_id")?, row.get("table_id")?)))
    }

    /// The noted files that the catalog names no longer.
    pub fn left_imports(&self, cancel: &Cancel) -> Result<Vec<LeftImports>> {
        let sql = format!(
            "SELECT table_id, handed_over <> 0 AS is_handed_over, count(DISTINCT path) AS files, min(path) AS example
             FROM {LEFT_IMPORTS} GROUP BY table_id, handed_over"
        );
        self.query_imports(&sql, cancel, |row| {
            let files = SomeFiles { count: row.get("files")?, example: row.get("example")? };
            Ok(LeftImports { table: row.get("table_id")?, handed_over: row.get("is_handed_over")?, files })
        })
    }

    /// The noted files that could pass for the lake's own.
    pub(in crate::catalog) fn imports_with_lake_names(&self, cancel: &Cancel) -> Result<FileSet> {
        let sql = "SELECT path FROM {lake}.lake_compactor_import WHERE path LIKE '%ducklake-%'";
        let mut files = FileSet::default();
        self.query_imports(sql, cancel, |row| row.get("path").map(|path| files.insert_by_name(path)))?;
        Ok(files)
    }

    /// The full path of every noted file.
    pub fn paths_of_imports(&self, cancel: &Cancel) -> Result<Vec<String>> {
        let sql = "SELECT path, in_data_path <> 0 AS path_is_relative FROM {lake}.lake_compactor_import";
        self.query_imports(sql, cancel, |row| path_under(&self.lake.data_path, row))
    }

    /// Takes files off the schedule and out of our notes, without touching storage.
    pub fn forget_files(&self, files: &[FileId], cancel: &Cancel) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        self.patiently(cancel, |_| {
            if self.has_own_table(&IMPORTS)? {
                let ids = [id_list(files.iter().copied())];
                self.execute("DELETE FROM {lake}.lake_compactor_import WHERE file_id IN $1", &ids)?;
            }
            self.unschedule(files, cancel)
        })
    }

    fn query_imports<T>(&self, sql: &str, cancel: &Cancel, mut read: impl FnMut(Row) -> Result<T>) -> Result<Vec<T>> {
        self.patiently(cancel, |_| {
            if self.has_own_table(&IMPORTS)? { self.query(sql, &[], &mut read) } else { Ok(Vec::new()) }
        })
    }
}
