//! The files that the catalog names beyond those that tables read today.

use std::collections::{BTreeMap, BTreeSet};

use super::schedule::ScheduledFile;
use crate::catalog::read::files::stored_file;
use crate::catalog::read::tables::{path_under, table_folder};
use crate::catalog::{Catalog, Import, Listing, id_list, table_list};
use crate::host::Value;
use crate::model::{Cancel, FileId, Result, SnapshotId, StoredFile, Table, TableId, Timestamp};
use crate::storage::paths::first_input_of;

/// The files of one table that only earlier snapshots read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EndedFiles {
    pub files: u64,
    pub bytes: u64,
    /// The date of the last snapshot that reads one of them, if one is retained.
    pub last_read: Option<Timestamp>,
}

/// What the catalog says of a data or delete file's bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct CatalogFile {
    pub id: FileId,
    pub table: TableId,
    pub stored: StoredFile,
    /// Its rows, or its deletes.
    pub rows: u64,
    /// `None` where it is unknown.
    pub row_groups: Option<u64>,
    pub row_id_start: Option<i64>,
    /// For a delete file, its data file.
    pub deletes_from: Option<FileId>,
    /// Whether it holds deletion vectors, and so is no Parquet file.
    pub is_vector: bool,
    /// The name mapping of an imported file.
    pub mapping: Option<i64>,
    /// Whether only earlier snapshots read it.
    pub has_ended: bool,
}

/// A data file or a delete file that some snapshot may read.
#[derive(Clone, Debug, PartialEq)]
pub struct FileRow {
    pub id: FileId,
    pub table: TableId,
    pub path: String,
    pub size: u64,
    pub begin: SnapshotId,
    pub end: Option<SnapshotId>,
    pub is_imported: bool,
    /// Whether it may have taken the place of other files.
    pub may_be_output: bool,
}

impl FileRow {
    /// As the schedule would have it, had its row left the catalog then.
    pub fn scheduled_at(self, since: Timestamp) -> ScheduledFile {
        let import = self.is_imported.then_some(Import { table: Some(self.table), handed_over: false });
        ScheduledFile { id: self.id, path: self.path, since, replaced_in: Some(self.table), import }
    }
}

impl Catalog {
    /// Dropped tables are among them.
    pub fn ended_files_by_table(&self, cancel: &Cancel) -> Result<BTreeMap<TableId, EndedFiles>> {
        let sql = "WITH ended AS (
                       SELECT table_id, count(*) AS files, sum(file_size_bytes)::BIGINT AS bytes, max(end_snapshot) AS last_end
                       FROM (SELECT table_id, file_size_bytes, end_snapshot FROM {lake}.ducklake_data_file
                             UNION ALL SELECT table_id, file_size_bytes, end_snapshot FROM {lake}.ducklake_delete_file) f
                       WHERE end_snapshot IS NOT NULL GROUP BY table_id)
                   SELECT table_id, files, bytes, snapshot_time::TIMESTAMPTZ AS last_read
                   FROM ended LEFT JOIN {lake}.ducklake_snapshot ON snapshot_id = last_end - 1";
        let ended = self.patiently(cancel, |_| {
            self.query(sql, &[], |row| {
                let (files, bytes, last_read) = (row.get("files")?, row.get("bytes")?, row.get("last_read")?);
                Ok((row.get("table_id")?, EndedFiles { files, bytes, last_read }))
            })
        })?;
        Ok(ended.into_iter().collect())
    }

    /// The data files that only earlier snapshots read, and their delete files.
    pub fn ended_files(&self, tables: &[Table], cancel: &Cancel) -> Result<Vec<CatalogFile>> {
        self.catalog_files(tables, "f.end_snapshot IS NOT NULL", cancel)
    }

    /// A table's listing, and the data and delete files that any snapshot reads. Both are of one moment, since a
    /// repair beside this call may give a file another path or size.
    pub fn list_with_all_files(&self, table: &Table, cancel: &Cancel) -> Result<(Listing, Vec<CatalogFile>)> {
        let of_table = format!("f.table_id = {}", table.id);
        self.patiently(cancel, |_| {
            Ok((self.list(table, cancel)?, self.catalog_files(std::slice::from_ref(table), &of_table, cancel)?))
        })
    }

    /// The condition is on the data file `f`.
    fn catalog_files(&self, tables: &[Table], condition: &str, cancel: &Cancel) -> Result<Vec<CatalogFile>> {
        let tables: BTreeMap<TableId, &Table> = tables.iter().map(|table| (table.id, table)).collect();
        let sql = format!(
            "SELECT table_id, data_file_id AS file_id, path, path_is_relative, file_size_bytes, footer_size,
                    encryption_key, record_count, row_id_start, NULL::BIGINT AS deletes_from, false AS is_vector,
                    mapping_id, end_snapshot
             FROM {{lake}}.ducklake_data_file f WHERE {condition}
             UNION ALL
             SELECT d.table_id, d.delete_file_id, d.path, d.path_is_relative, d.file_size_bytes, d.footer_size,
                    d.encryption_key, d.delete_count, NULL, data_file_id, coalesce(lower(d.format) = 'puffin', false),
                    NULL, coalesce(d.end_snapshot, f.end_snapshot)
             FROM {{lake}}.ducklake_delete_file d JOIN {{lake}}.ducklake_data_file f USING (data_file_id)
             WHERE {condition}"
        );
        self.patiently(cancel, |_| {
            let mut files = Vec::new();
            self.for_each(&sql, &[], |row| {
                if let Some(table) = tables.get(&row.get("table_id")?) {
                    files.push(CatalogFile {
                        table: table.id,
                        id: row.get("file_id")?,
                        stored: stored_file(table, row)?,
                        rows: row.get("record_count")?,
                        row_id_start: row.get("row_id_start")?,
                        deletes_from: row.get("deletes_from")?,
                        is_vector: row.get("is_vector")?,
                        mapping: row.get("mapping_id")?,
                        has_ended: row.get::<Option<SnapshotId>>("end_snapshot")?.is_some(),
                        row_groups: None,
                    });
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
        let tables = self.patiently(cancel, |_| self.query(sql, &[], |row| row.get("table_id")))?;
        Ok(tables.into_iter().collect())
    }

    /// The tables that have dropped a column or field, each with whether a live data file still holds one.
    pub fn tables_with_dropped_columns(&self, cancel: &Cancel) -> Result<BTreeMap<TableId, bool>> {
        let sql = "WITH dropped AS (SELECT table_id, column_id FROM {lake}.ducklake_column
                                    GROUP BY table_id, column_id HAVING count(end_snapshot) = count(*))
                   SELECT d.table_id, count(f.data_file_id) > 0 AS is_in_files FROM dropped d
                   LEFT JOIN {lake}.ducklake_file_column_stats s ON s.table_id = d.table_id AND s.column_id = d.column_id
                   LEFT JOIN {lake}.ducklake_data_file f ON f.data_file_id = s.data_file_id AND f.end_snapshot IS NULL
                   GROUP BY d.table_id";
        let tables = self
            .patiently(cancel, |_| self.query(sql, &[], |row| Ok((row.get("table_id")?, row.get("is_in_files")?))))?;
        Ok(tables.into_iter().collect())
    }

    /// The dropped tables that have had rows and have not expired, each with the date of the last snapshot that has it.
    pub fn dropped_tables_with_rows(&self, cancel: &Cancel) -> Result<Vec<(TableId, Option<Timestamp>)>> {
        let sql = "WITH dropped AS (SELECT table_id, max(end_snapshot) AS dropped_at FROM {lake}.ducklake_table
                                    GROUP BY table_id HAVING count(end_snapshot) = count(*))
                   SELECT table_id, snapshot_time::TIMESTAMPTZ AS last_read
                   FROM dropped JOIN {lake}.ducklake_table_stats USING (table_id)
                   LEFT JOIN {lake}.ducklake_snapshot ON snapshot_id = dropped_at - 1";
        self.patiently(cancel, |_| self.query(sql, &[], |row| Ok((row.get("table_id")?, row.get("last_read")?))))
    }

    /// Visits the data and delete files from an id on, of these tables or else of all.
    pub fn for_each_file_row(
        &self,
        first: FileId,
        tables: Option<&[TableId]>,
        cancel: &Cancel,
        visit: impl FnMut(FileRow),
    ) -> Result<()> {
        let condition = if tables.is_some() { "id >= $1 AND table_id IN $2" } else { "id >= $1" };
        let tables = table_list(tables.unwrap_or_default().iter().copied());
        self.for_each_file_where(condition, &[first.0.into(), tables], cancel, visit)
    }

    /// Visits the data and delete files that only earlier snapshots read.
    pub fn for_each_ended_file(&self, cancel: &Cancel, visit: impl FnMut(FileRow)) -> Result<()> {
        self.for_each_file_where("end_snapshot IS NOT NULL", &[], cancel, visit)
    }

    /// Those of these data and delete files that the catalog has.
    pub fn file_rows(&self, files: impl IntoIterator<Item = FileId>, cancel: &Cancel) -> Result<Vec<FileRow>> {
        let mut rows = BTreeMap::new();
        self.for_each_file_where("id IN $1", &[id_list(files)], cancel, |row| _ = rows.insert(row.id, row))?;
        Ok(rows.into_values().collect())
    }

    /// A transaction that is tried again visits its rows again.
    fn for_each_file_where(
        &self,
        condition: &str,
        parameters: &[Value],
        cancel: &Cancel,
        mut visit: impl FnMut(FileRow),
    ) -> Result<()> {
        let sql = format!(
            "SELECT * FROM (
                 SELECT data_file_id AS id, table_id, path, path_is_relative, file_size_bytes,
                        begin_snapshot, end_snapshot, mapping_id IS NOT NULL AS is_imported,
                        partial_max IS NOT NULL OR row_id_start IS NULL AS is_rewritten
                 FROM {{lake}}.ducklake_data_file
                 UNION ALL
                 SELECT d.delete_file_id, d.table_id, d.path, d.path_is_relative, d.file_size_bytes,
                        d.begin_snapshot, coalesce(d.end_snapshot, f.end_snapshot), false, true
                 FROM {{lake}}.ducklake_delete_file d LEFT JOIN {{lake}}.ducklake_data_file f USING (data_file_id)
             ) files WHERE {condition}"
        );
        self.patiently(cancel, |_| {
            let folders = self.folders_of_all_tables()?;
            self.for_each(&sql, parameters, |row| {
                let (id, table): (FileId, TableId) = (row.get("id")?, row.get("table_id")?);
                let path = path_under(folders.get(&table).map_or("", String::as_str), row)?;
                let size = row.get::<Option<u64>>("file_size_bytes")?.unwrap_or(0);
                let (begin, end) =
                    (row.get::<Option<_>>("begin_snapshot")?.unwrap_or_default(), row.get("end_snapshot")?);
                let is_imported: bool = row.get("is_imported")?;
                // In DuckLake's own names these bits are random, and so almost never as low as an id.
                let names_an_input = first_input_of(&path).is_some_and(|input| i64::from(input) < id.0);
                let may_be_output = !is_imported && (row.get("is_rewritten")? || names_an_input);
                visit(FileRow { id, table, path, size, begin, end, is_imported, may_be_output });
                Ok(())
            })
        })
    }

    /// Visits the path of every data and delete file that a snapshot may read.
    pub fn for_each_path_in_use(&self, cancel: &Cancel, mut visit: impl FnMut(&str)) -> Result<()> {
        self.for_each_file_row(FileId(0), None, cancel, |row| visit(&row.path))
    }

    /// As `for_each_path_in_use`, and then the scheduled files. In that order, none is missed on its way between the two.
    pub fn for_each_named_path(&self, cancel: &Cancel, mut visit: impl FnMut(&str)) -> Result<()> {
        self.for_each_path_in_use(cancel, &mut visit)?;
        let sql = "SELECT path, path_is_relative FROM {lake}.ducklake_files_scheduled_for_deletion";
        self.patiently(cancel, |_| {
            self.for_each(sql, &[], |row| {
                visit(&path_under(&self.lake.data_path, row)?);
                Ok(())
            })
        })
    }

    /// One file can be imported several times, and is then still in use after a merge has replaced it once.
    pub(in crate::catalog) fn imported_paths(&self) -> Result<foldhash::HashSet<String>> {
        let sql = "SELECT s.path AS schema_path, s.path_is_relative AS in_lake,
                          t.path AS table_path, t.path_is_relative AS in_schema, f.path, f.path_is_relative
                   FROM {lake}.ducklake_data_file f JOIN {lake}.ducklake_table t USING (table_id)
                   JOIN {lake}.ducklake_schema s USING (schema_id) WHERE f.mapping_id IS NOT NULL";
        let paths = self.query(sql, &[], |row| path_under(&table_folder(&self.lake.data_path, row)?, row))?;
        Ok(paths.into_iter().collect())
    }

    /// Dropped tables are among them.
    pub(in crate::catalog) fn folders_of_all_tables(&self) -> Result<foldhash::HashMap<TableId, String>> {
        let sql = "SELECT t.table_id, s.path AS schema_path, s.path_is_relative AS in_lake,
                          t.path AS table_path, t.path_is_relative AS in_schema
                   FROM {lake}.ducklake_table t JOIN {lake}.ducklake_schema s USING (schema_id)";
        let folders =
            self.query(sql, &[], |row| Ok((row.get("table_id")?, table_folder(&self.lake.data_path, row)?)))?;
        Ok(folders.into_iter().collect())
    }

    /// The data files that a task could still replace: the live ones, and those that a DELETE has emptied.
    pub fn replaceable_files(&self, cancel: &Cancel) -> Result<Vec<FileId>> {
        let sql = "SELECT f.data_file_id FROM {lake}.ducklake_data_file f
                   LEFT JOIN {lake}.ducklake_snapshot_changes c ON c.snapshot_id = f.end_snapshot
                   WHERE f.end_snapshot IS NULL OR c.changes_made LIKE '%deleted_from_table:%'";
        self.patiently(cancel, |_| self.query(sql, &[], |row| row.get("data_file_id")))
    }
}
