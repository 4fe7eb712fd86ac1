//! Reads live data files with their deletes, for a listing and for the check inside a commit.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::tables::path_under;
use crate::catalog::Catalog;
use crate::host::{Row, Value};
use crate::model::{
    DataFile, Delete, DeleteFile, Deletes, Error, FileId, Key, Result, SnapshotId, StoredFile, Table, TableId,
};

pub(in crate::catalog) fn inlined_deletes_table(table: TableId) -> String {
    format!("ducklake_inlined_delete_{table}")
}

pub(in crate::catalog) fn id_list(ids: impl IntoIterator<Item = FileId>) -> Value {
    Value::List(ids.into_iter().map(|id| id.0.into()).collect())
}

/// Reads `path, path_is_relative, file_size_bytes, footer_size, encryption_key`.
pub(in crate::catalog) fn stored_file(table: &Table, row: &mut Row) -> Result<StoredFile> {
    let (path, size) = (path_under(&table.folder, row)?, row.next()?);
    let footer_size = row.next::<Option<u64>>()?.unwrap_or(0);
    let key = row.next::<Option<&str>>()?.filter(|key| !key.is_empty()).map(|key| BASE64_STANDARD.decode(key));
    let key = key.transpose().map_err(|_| Error::file(&path, "its key in the catalog is not base64"))?;
    Ok(StoredFile { path, size, footer_size, key: key.map(|key| Key(key.into())) })
}

impl Catalog {
    /// Each live file with its partition spec, by id.
    pub(in crate::catalog) fn live_files(&self, table: &Table) -> Result<Vec<(DataFile, Option<i64>)>> {
        let sql = "SELECT data_file_id, path, path_is_relative, file_size_bytes, footer_size, encryption_key,
                          record_count, begin_snapshot, partial_max, row_id_start, mapping_id, partition_id
                   FROM {lake}.ducklake_data_file WHERE table_id = $1 AND end_snapshot IS NULL";
        let mut files = self.query(sql, &[table.id.0.into()], |mut row| {
            let (id, stored, rows, begin) = (row.next()?, stored_file(table, &mut row)?, row.next()?, row.next()?);
            let last = row.next::<Option<SnapshotId>>()?.unwrap_or(begin).max(begin);
            let (row_id_start, mapping) = (row.next()?, row.next()?);
            Ok((
                DataFile { id, stored, rows, begin, last, row_id_start, mapping, deletes: Deletes::default() },
                row.next()?,
            ))
        })?;
        files.sort_unstable_by_key(|file| file.0.id);
        Ok(files)
    }

    /// The deletes of the table's files, or of those with an id in a range.
    pub(in crate::catalog) fn deletes(
        &self,
        table: &Table,
        range: Option<(FileId, FileId)>,
    ) -> Result<foldhash::HashMap<FileId, Deletes>> {
        let (first, last) = range.unwrap_or((FileId(0), FileId(i64::MAX)));
        let parameters = [table.id.0.into(), first.0.into(), last.0.into()];
        let mut deletes = foldhash::HashMap::<FileId, Deletes>::default();
        let sql = "SELECT data_file_id, delete_file_id, path, path_is_relative, file_size_bytes, footer_size,
                          encryption_key, format, delete_count, begin_snapshot, partial_max, end_snapshot
                   FROM {lake}.ducklake_delete_file WHERE table_id = $1 AND data_file_id BETWEEN $2 AND $3
                   ORDER BY end_snapshot NULLS LAST, begin_snapshot, delete_file_id";
        self.for_each(sql, &parameters, |mut row| {
            let (data_file, id, stored) = (row.next()?, row.next()?, stored_file(table, &mut row)?);
            let (is_vector, count, begin) = (row.next::<Option<&str>>()? == Some("puffin"), row.next()?, row.next()?);
            let last = row.next::<Option<SnapshotId>>()?.unwrap_or(begin).max(begin);
            let file = DeleteFile { id, stored, is_vector, count, begin, last, end: row.next()? };
            deletes.entry(data_file).or_default().files.push(file);
            Ok(())
        })?;
        let inlined = inlined_deletes_table(table.id);
        if self.has_table(&inlined)? {
            let sql = format!(
                "SELECT file_id, row_id, begin_snapshot FROM {{lake}}.{inlined} WHERE file_id BETWEEN $2 AND $3
                 ORDER BY row_id, begin_snapshot"
            );
            self.for_each(&sql, &parameters, |mut row| {
                deletes
                    .entry(row.next()?)
                    .or_default()
                    .inlined
                    .push(Delete { position: row.next()?, snapshot: row.next()? });
                Ok(())
            })?;
        }
        Ok(deletes)
    }
}
