//! Finds the files and tables that an expiry leaves unused.

use std::collections::{BTreeMap, BTreeSet};

use crate::catalog::read::tables::{path_under, table_folder};
use crate::catalog::{Catalog, id_list, table_list};
use crate::model::{Cancel, FileId, Result, RetainedSnapshots, SnapshotId, TableId};

/// Something of a table's that no snapshot needs once those before `from` have expired.
/// The order is the one in which they can be removed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unused {
    pub from: SnapshotId,
    pub table: TableId,
    pub kind: UnusedKind,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UnusedKind {
    DeleteFile(FileId),
    /// With its delete files and its inlined deletes.
    DataFile(FileId),
    /// The catalog table of this name, which holds inlined rows.
    InlinedRows(Box<str>),
    /// The rest of a dropped table.
    Table,
}

/// A data file or a delete file that an expiry schedules for deletion.
#[derive(Clone, Debug, PartialEq)]
pub struct FreedFile {
    pub id: FileId,
    /// It may have been dropped.
    pub table: TableId,
    pub path: String,
    pub size: u64,
}

impl Catalog {
    /// What none of the `kept` snapshots needs, in order, as far as it has ended by `limit`.
    pub fn unused(&self, kept: &RetainedSnapshots, limit: SnapshotId, cancel: &Cancel) -> Result<Vec<Unused>> {
        self.patiently(cancel, |_| {
            let tables = self.unused_tables(kept, limit)?;
            let mut unused = self.unused_files(kept, limit, &tables)?;
            if !tables.is_empty() {
                self.for_each("SELECT table_id, table_name FROM {lake}.ducklake_inlined_data_tables", &[], |row| {
                    let table = row.get("table_id")?;
                    if let Some(&from) = tables.get(&table) {
                        let kind = UnusedKind::InlinedRows(row.get::<&str>("table_name")?.into());
                        unused.push(Unused { from, table, kind });
                    }
                    Ok(())
                })?;
            }
            unused.extend(tables.into_iter().map(|(table, from)| Unused { from, table, kind: UnusedKind::Table }));
            unused.sort_unstable();
            Ok(unused)
        })
    }

    /// Each with the snapshot that dropped it. A table has a row for each name that it has had.
    fn unused_tables(&self, kept: &RetainedSnapshots, limit: SnapshotId) -> Result<BTreeMap<TableId, SnapshotId>> {
        let sql = "SELECT table_id, min(begin_snapshot) AS created, max(end_snapshot) AS dropped
                   FROM {lake}.ducklake_table GROUP BY table_id
                   HAVING count(end_snapshot) = count(*) AND max(end_snapshot) <= $1";
        let mut tables = BTreeMap::new();
        self.for_each(sql, &[limit.0.into()], |row| {
            let (table, created, dropped) = (row.get("table_id")?, row.get("created")?, row.get("dropped")?);
            if !kept.reads(created, dropped) {
                tables.insert(table, dropped);
            }
            Ok(())
        })?;
        Ok(tables)
    }

    /// A file of a table that the catalog lacks is left out, since its path cannot be told.
    fn unused_files(
        &self,
        kept: &RetainedSnapshots,
        limit: SnapshotId,
        unused_tables: &BTreeMap<TableId, SnapshotId>,
    ) -> Result<Vec<Unused>> {
        let sql = "SELECT is_data, file_id, table_id, begin_snapshot, end_snapshot FROM (
                       SELECT true AS is_data, data_file_id AS file_id, table_id, begin_snapshot, end_snapshot
                       FROM {lake}.ducklake_data_file
                       UNION ALL SELECT false, delete_file_id, table_id, begin_snapshot, end_snapshot
                       FROM {lake}.ducklake_delete_file) AS files
                   WHERE (end_snapshot <= $1 OR table_id IN $2)
                     AND table_id IN (SELECT table_id FROM {lake}.ducklake_table)";
        let mut unused = Vec::new();
        self.for_each(sql, &[limit.0.into(), table_list(unused_tables.keys().copied())], |row| {
            let (id, table, begin) = (row.get("file_id")?, row.get("table_id")?, row.get("begin_snapshot")?);
            let end: Option<SnapshotId> = row.get("end_snapshot")?;
            let (kind, by_itself) = if row.get("is_data")? {
                (UnusedKind::DataFile(id), end.filter(|&end| !kept.reads(begin, end)))
            } else {
                // The change feed of the snapshot that ended it tells by it which rows were deleted before.
                let end = end.filter(|&end| !kept.reads_or_reports(begin, end));
                (UnusedKind::DeleteFile(id), end.map(|end| SnapshotId(end.0 + 1).min(limit)))
            };
            if let Some(from) = by_itself.into_iter().chain(unused_tables.get(&table).copied()).min() {
                unused.push(Unused { from, table, kind });
            }
            Ok(())
        })?;
        Ok(unused)
    }

    /// Those of the unused files that are still in the catalog, and the delete files of the data files among them.
    pub fn freed_files(&self, unused: &[Unused], cancel: &Cancel) -> Result<Vec<FreedFile>> {
        let mut data_files = Vec::new();
        let mut delete_files = Vec::new();
        for Unused { kind, .. } in unused {
            match *kind {
                UnusedKind::DataFile(id) => data_files.push(id),
                UnusedKind::DeleteFile(id) => delete_files.push(id),
                _ => {}
            }
        }
        if data_files.is_empty() && delete_files.is_empty() {
            return Ok(Vec::new());
        }
        let sql = "WITH folders AS (
                       SELECT DISTINCT t.table_id, s.path AS schema_path, s.path_is_relative AS in_lake,
                              t.path AS table_path, t.path_is_relative AS in_schema
                       FROM {lake}.ducklake_table t JOIN {lake}.ducklake_schema s USING (schema_id)
                       WHERE t.table_id IN $3)
                   SELECT file_id, table_id, coalesce(file_size_bytes, 0) AS size,
                          schema_path, in_lake, table_path, in_schema, path, path_is_relative
                   FROM (SELECT data_file_id AS file_id, table_id, file_size_bytes, path, path_is_relative
                         FROM {lake}.ducklake_data_file WHERE data_file_id IN $1
                         UNION ALL SELECT delete_file_id, table_id, file_size_bytes, path, path_is_relative
                         FROM {lake}.ducklake_delete_file WHERE data_file_id IN $1 OR delete_file_id IN $2) AS files
                   JOIN folders USING (table_id) ORDER BY file_id";
        let tables: BTreeSet<TableId> = unused.iter().map(|unused| unused.table).collect();
        let parameters = [id_list(data_files), id_list(delete_files), table_list(tables)];
        let mut files = self.patiently(cancel, |_| {
            self.query(sql, &parameters, |row| {
                let path = path_under(&table_folder(&self.lake.data_path, row)?, row)?;
                Ok(FreedFile { id: row.get("file_id")?, table: row.get("table_id")?, size: row.get("size")?, path })
            })
        })?;
        files.dedup_by_key(|file| file.id);
        Ok(files)
    }
}
