//! The files that the catalog names beyond those that tables read today.

use std::collections::{BTreeMap, BTreeSet};

use crate::catalog::Catalog;
use crate::catalog::read::files::stored_file;
use crate::catalog::read::tables::path_under;
use crate::model::{Cancel, FileId, Result, StoredFile, Table, TableId, Timestamp};

/// The files of one table that only earlier snapshots read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EndedFiles {
    pub files: u64,
    pub bytes: u64,
    /// The date of the last snapshot that reads one of them, if one is retained.
    pub last_read: Option<Timestamp>,
}

/// A data file that only earlier snapshots read, or a delete file of one.
#[derive(Clone, Debug, PartialEq)]
pub struct EndedFile {
    pub table: TableId,
    pub stored: StoredFile,
    /// `None` for a file of deletion vectors, which is no Parquet file.
    pub rows: Option<u64>,
}

impl Catalog {
    /// Dropped tables are among them.
    pub fn ended_files_by_table(&self, cancel: &Cancel) -> Result<BTreeMap<TableId, EndedFiles>> {
        let sql = "WITH ended AS (
                       SELECT table_id, count(*) AS files, sum(file_size_bytes)::BIGINT AS bytes, max(end_snapshot) AS last_end
                       FROM (SELECT table_id, file_size_bytes, end_snapshot FROM {lake}.ducklake_data_file
                             UNION ALL SELECT table_id, file_size_bytes, end_snapshot FROM {lake}.ducklake_delete_file) f
                       WHERE end_snapshot IS NOT NULL GROUP BY table_id)
                   SELECT table_id, files, bytes, snapshot_time::TIMESTAMPTZ
                   FROM ended LEFT JOIN {lake}.ducklake_snapshot ON snapshot_id = last_end - 1";
        let ended = self.patiently(cancel, |_| {
            self.query(sql, &[], |mut row| {
                let table = row.next()?;
                Ok((table, EndedFiles { files: row.next()?, bytes: row.next()?, last_read: row.next()? }))
            })
        })?;
        Ok(ended.into_iter().collect())
    }

    pub fn ended_files(&self, tables: &[Table], cancel: &Cancel) -> Result<Vec<EndedFile>> {
        let tables: BTreeMap<TableId, &Table> = tables.iter().map(|table| (table.id, table)).collect();
        let sql = "SELECT table_id, path, path_is_relative, file_size_bytes, footer_size, encryption_key, record_count
                   FROM {lake}.ducklake_data_file WHERE end_snapshot IS NOT NULL
                   UNION ALL
                   SELECT d.table_id, d.path, d.path_is_relative, d.file_size_bytes, d.footer_size, d.encryption_key,
                          CASE WHEN d.format <> 'puffin' THEN d.delete_count END
                   FROM {lake}.ducklake_delete_file d JOIN {lake}.ducklake_data_file f USING (data_file_id)
                   WHERE f.end_snapshot IS NOT NULL";
        self.patiently(cancel, |_| {
            let mut files = Vec::new();
            self.for_each(sql, &[], |mut row| {
                if let Some(table) = tables.get(&row.next()?) {
                    let stored = stored_file(table, &mut row)?;
                    files.push(EndedFile { table: table.id, stored, rows: row.next()? });
                }
                Ok(())
            })?;
            Ok(files)
        })
    }

    /// The tables in whose live data files a delete file marks rows.
    pub fn tables_with_deleted_rows(&self, cancel: &Cancel) -> Result<BTreeSet<TableId>> {
        let sql = "SELECT DISTINCT f.table_id
                   FROM {lake}.ducklake_delete_file d JOIN {lake}.ducklake_data_file f USING (data_file_id)
                   WHERE f.end_snapshot IS NULL";
        let tables = self.patiently(cancel, |_| self.query(sql, &[], |mut row| row.next()))?;
        Ok(tables.into_iter().collect())
    }

    /// Visits the path of every data and delete file that a snapshot may read.
    pub fn for_each_path_in_use(&self, cancel: &Cancel, mut visit: impl FnMut(&str)) -> Result<()> {
        self.patiently(cancel, |_| {
            let folders = self.folders_of_all_tables()?;
            let sql = "SELECT table_id, path, path_is_relative FROM {lake}.ducklake_data_file
                       UNION ALL SELECT table_id, path, path_is_relative FROM {lake}.ducklake_delete_file";
            self.for_each(sql, &[], |mut row| {
                let folder = folders.get(&row.next()?).map_or("", String::as_str);
                visit(&path_under(folder, &mut row)?);
                Ok(())
            })
        })
    }

    /// As `for_each_path_in_use`, and then the scheduled files. In that order, none is missed on its way between the two.
    pub fn for_each_named_path(&self, cancel: &Cancel, mut visit: impl FnMut(&str)) -> Result<()> {
        self.for_each_path_in_use(cancel, &mut visit)?;
        let sql = "SELECT path, path_is_relative FROM {lake}.ducklake_files_scheduled_for_deletion";
        self.patiently(cancel, |_| {
            self.for_each(sql, &[], |mut row| {
                visit(&path_under(&self.lake.data_path, &mut row)?);
                Ok(())
            })
        })
    }

    pub fn imported_files_in_use(&self, cancel: &Cancel) -> Result<foldhash::HashSet<String>> {
        self.patiently(cancel, |_| self.imported_paths())
    }

    /// One file can be imported several times, and is then still in use after a merge has replaced it once.
    pub(in crate::catalog) fn imported_paths(&self) -> Result<foldhash::HashSet<String>> {
        let sql = "SELECT s.path AS schema_path, s.path_is_relative AS in_lake,
                          t.path AS table_path, t.path_is_relative AS in_schema, f.path, f.path_is_relative
                   FROM {lake}.ducklake_data_file f JOIN {lake}.ducklake_table t USING (table_id)
                   JOIN {lake}.ducklake_schema s USING (schema_id) WHERE f.mapping_id IS NOT NULL";
        let paths = self.query(sql, &[], |mut row| {
            let schema_folder = path_under(&self.lake.data_path, &mut row)?;
            let table_folder = path_under(&schema_folder, &mut row)?;
            path_under(&table_folder, &mut row)
        })?;
        Ok(paths.into_iter().collect())
    }

    /// Dropped tables are among them.
    fn folders_of_all_tables(&self) -> Result<foldhash::HashMap<TableId, String>> {
        let sql = "SELECT t.table_id, s.path AS schema_path, s.path_is_relative AS in_lake, t.path, t.path_is_relative
                   FROM {lake}.ducklake_table t JOIN {lake}.ducklake_schema s USING (schema_id)";
        let folders = self.query(sql, &[], |mut row| {
            let table = row.next()?;
            let schema_folder = path_under(&self.lake.data_path, &mut row)?;
            Ok((table, path_under(&schema_folder, &mut row)?))
        })?;
        Ok(folders.into_iter().collect())
    }

    /// The data files that a task could still replace: the live ones, and those that a DELETE has emptied.
    pub fn replaceable_files(&self, cancel: &Cancel) -> Result<Vec<FileId>> {
        let sql = "SELECT f.data_file_id FROM {lake}.ducklake_data_file f
                   LEFT JOIN {lake}.ducklake_snapshot_changes c ON c.snapshot_id = f.end_snapshot
                   WHERE f.end_snapshot IS NULL OR c.changes_made LIKE '%deleted_from_table:%'";
        self.patiently(cancel, |_| self.query(sql, &[], |mut row| row.next()))
    }
}
