//! Reads the rows of live data files, and the encryption keys of a task's files.

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;

use super::by_table::ByTable;
use super::tables::path_under;
use crate::catalog::connect::{Catalog, id_list, union_all};
use crate::host::Row;
use crate::model::{Cancel, DataFile, Error, FileId, Key, Result, SnapshotId, StoredFile, Table, TableId};

pub(in crate::catalog) fn inlined_deletes_table(table: TableId) -> String {
    format!("ducklake_inlined_delete_{table}")
}

pub(in crate::catalog) fn stored_file(table: &Table, row: Row) -> Result<StoredFile> {
    let path = path_under(&table.folder, row)?;
    let size = row.get("file_size_bytes")?;
    let footer_size = row.get::<Option<u64>>("footer_size")?.unwrap_or(0);
    let key = match row.get::<Option<&str>>("encryption_key")? {
        None | Some("") => None,
        Some(text) => match BASE64_STANDARD.decode(text) {
            Ok(bytes) => Some(Key(bytes.into())),
            Err(_) => return Err(Error::file(&path, "its key in the catalog is not base64")),
        },
    };
    Ok(StoredFile { path, size, footer_size, key })
}

/// The snapshots of a file's oldest and newest rows, and whether it has a snapshot column.
pub(super) fn snapshots_of(row: Row) -> Result<(SnapshotId, SnapshotId, bool)> {
    let begin = row.get("begin_snapshot")?;
    let partial_max: Option<SnapshotId> = row.get("partial_max")?;
    Ok((begin, partial_max.unwrap_or(begin).max(begin), partial_max.is_some()))
}

/// The tables that a query is about, for the rows that name them by id.
pub(super) struct TablesById<'a>(HashMap<TableId, &'a Table>);

impl<'a> TablesById<'a> {
    pub fn new(tables: impl IntoIterator<Item = &'a Table>) -> Self {
        Self(tables.into_iter().map(|table| (table.id, table)).collect())
    }

    pub fn ids(&self) -> Vec<TableId> {
        self.0.keys().copied().collect()
    }

    pub fn get(&self, id: TableId) -> Result<&'a Table> {
        self.0.get(&id).copied().ok_or_else(|| Error::Internal(format!("the catalog gave a row of table {id} unasked")))
    }
}

pub(super) struct LiveFile {
    /// Without its deletes.
    pub file: DataFile,
    /// The partition spec that it was written under.
    pub spec: Option<i64>,
}

impl Catalog {
    pub(super) fn live_files(&self, tables: &TablesById) -> Result<ByTable<LiveFile>> {
        let sql = "SELECT table_id, data_file_id, path, path_is_relative, file_size_bytes, footer_size, encryption_key,
                          record_count, begin_snapshot, partial_max, row_id_start, mapping_id, partition_id
                   FROM {lake}.ducklake_data_file WHERE table_id IN $1 AND end_snapshot IS NULL";
        self.by_table(sql, &tables.ids(), |table, row| {
            let id = row.get("data_file_id")?;
            let stored = stored_file(tables.get(table)?, row)?;
            let rows = row.get("record_count")?;
            let (begin, last, is_dated) = snapshots_of(row)?;
            let row_id_start = row.get("row_id_start")?;
            let mapping = row.get("mapping_id")?;
            let file =
                DataFile { id, stored, rows, begin, last, is_dated, row_id_start, mapping, ..DataFile::default() };
            Ok(LiveFile { file, spec: row.get("partition_id")? })
        })
    }

    /// The keys of those of these data files that the catalog still has, and of their delete files, by path.
    /// A task that travels does not carry them, so its worker reads them here.
    pub fn keys(&self, table: &Table, files: &[FileId], cancel: &Cancel) -> Result<HashMap<String, Key>> {
        let select = |catalog_table| {
            format!(
                "SELECT path, path_is_relative, file_size_bytes, footer_size, encryption_key
                 FROM {{lake}}.{catalog_table} WHERE table_id = $1 AND data_file_id IN $2"
            )
        };
        let sql = union_all(&[select("ducklake_data_file"), select("ducklake_delete_file")]);
        let parameters = [table.id.0.into(), id_list(files.iter().copied())];
        let stored = self.patiently(cancel, |_| self.query(&sql, &parameters, |row| stored_file(table, row)))?;
        Ok(stored.into_iter().filter_map(|file| Some((file.path, file.key?))).collect())
    }
}
