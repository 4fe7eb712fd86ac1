//! The files that compactions have replaced. DuckLake's schedule of files to delete says neither whose a file is,
//! nor why it is there.

use std::collections::BTreeSet;
use std::time::Duration;

use super::own_tables::OwnTable;
use crate::catalog::Catalog;
use crate::catalog::read::files::id_list;
use crate::catalog::read::tables::path_under;
use crate::model::{Cancel, FileId, RequestId, Result, TableId, Timestamp};

pub(in crate::catalog) const REPLACED: OwnTable = OwnTable {
    name: "lake_compactor_replaced",
    steps: &[
        "CREATE TABLE {lake}.lake_compactor_replaced
         (file_id BIGINT NOT NULL, table_id BIGINT NOT NULL, request_id BIGINT)",
        // What earlier compactions replaced is known by their snapshots, as long as those are retained.
        "INSERT INTO {lake}.lake_compactor_replaced (file_id, table_id)
         WITH ours AS (
             SELECT snapshot_id, snapshot_time::TIMESTAMPTZ AS made, split_part(changes_made, ':', 3) AS table_id
             FROM {lake}.ducklake_snapshot JOIN {lake}.ducklake_snapshot_changes USING (snapshot_id)
             WHERE author = 'lake_compactor' AND changes_made LIKE '%,inline_flush:%')
         SELECT data_file_id, table_id::BIGINT
         FROM {lake}.ducklake_files_scheduled_for_deletion JOIN ours ON schedule_start::TIMESTAMPTZ = made
         UNION SELECT data_file_id, f.table_id FROM {lake}.ducklake_data_file f JOIN ours ON end_snapshot = snapshot_id
         UNION SELECT delete_file_id, f.table_id FROM {lake}.ducklake_delete_file f JOIN ours ON end_snapshot = snapshot_id",
    ],
};

/// A file is scheduled once no snapshot needs it: by a merge at its commit, and after a major compaction by expiry.
const SCHEDULED: &str = "{lake}.lake_compactor_replaced r
                         JOIN {lake}.ducklake_files_scheduled_for_deletion s ON s.data_file_id = r.file_id";

/// A replaced file that no snapshot needs.
#[derive(Clone, Debug, PartialEq)]
pub struct Freed {
    pub id: FileId,
    pub table: TableId,
    pub path: String,
    pub since: Timestamp,
}

impl Catalog {
    /// For each table with freed files, when the first of them was freed.
    pub fn first_freed(&self, cancel: &Cancel) -> Result<Vec<(TableId, Timestamp)>> {
        let sql = format!("SELECT r.table_id, min(s.schedule_start::TIMESTAMPTZ) FROM {SCHEDULED} GROUP BY r.table_id");
        self.patiently(cancel, |_| self.query(&sql, &[], |mut row| Ok((row.next()?, row.next()?))))
    }

    pub fn freed_files(&self, table: TableId, cancel: &Cancel) -> Result<Vec<Freed>> {
        let sql = format!(
            "SELECT r.file_id, s.path, s.path_is_relative, s.schedule_start::TIMESTAMPTZ FROM {SCHEDULED}
             WHERE r.table_id = $1"
        );
        self.patiently(cancel, |_| {
            self.query(&sql, &[table.0.into()], |mut row| {
                let (id, path) = (row.next()?, path_under(&self.lake.data_path, &mut row)?);
                Ok(Freed { id, table, path, since: row.next()? })
            })
        })
    }

    /// Removes files from storage and from the schedule.
    pub fn remove_freed(&self, files: &[Freed], cancel: &Cancel) -> Result<()> {
        let imported = self.patiently(cancel, |_| self.imported_paths())?;
        let unused: Vec<_> = files.iter().map(|file| &*file.path).filter(|path| !imported.contains(*path)).collect();
        let removed = self.remove_through_ducklake(&unused);
        let ids = [id_list(files.iter().map(|file| file.id))];
        if removed.is_err() {
            // Left as due, the files would fail each later removal too, or go in spite of `no_cleanup`.
            let sql =
                "DELETE FROM {lake}.ducklake_files_scheduled_for_deletion WHERE data_file_id NOT IN $1 AND path IN
                       (SELECT path FROM {lake}.ducklake_files_scheduled_for_deletion WHERE data_file_id IN $1)";
            return self.patiently(&Cancel::default(), |_| self.execute(sql, &ids)).and(removed);
        }
        self.patiently(cancel, |_| {
            self.execute("DELETE FROM {lake}.ducklake_files_scheduled_for_deletion WHERE data_file_id IN $1", &ids)?;
            self.execute("DELETE FROM {lake}.lake_compactor_replaced WHERE file_id IN $1", &ids)
        })
    }

    /// One file can be imported several times, and is then still in use after a merge has replaced it once.
    pub(in crate::catalog) fn imported_paths(&self) -> Result<foldhash::HashSet<String>> {
        let sql = "SELECT s.path AS schema_path, s.path_is_relative AS in_lake,
                          t.path AS table_path, t.path_is_relative AS in_schema, f.path, f.path_is_relative
                   FROM {lake}.ducklake_data_file f JOIN {lake}.ducklake_table t USING (table_id)
                   JOIN {lake}.ducklake_schema s USING (schema_id) WHERE f.mapping_id IS NOT NULL";
        let paths = self.query(sql, &[], |mut row| {
            (0..3).try_fold(self.lake.data_path.clone(), |parent, _| path_under(&parent, &mut row))
        })?;
        Ok(paths.into_iter().collect())
    }

    /// Forgets the files that DuckLake's own clean-up has removed.
    pub fn forget_removed(&self, cancel: &Cancel) -> Result<()> {
        let sql = "SELECT file_id FROM {lake}.lake_compactor_replaced
                   EXCEPT SELECT data_file_id FROM {lake}.ducklake_files_scheduled_for_deletion
                   EXCEPT SELECT data_file_id FROM {lake}.ducklake_data_file WHERE end_snapshot IS NOT NULL
                   EXCEPT SELECT delete_file_id FROM {lake}.ducklake_delete_file WHERE end_snapshot IS NOT NULL";
        self.patiently(cancel, |_| match self.query(sql, &[], |mut row| row.next())? {
            gone if gone.is_empty() => Ok(()),
            gone => self.execute("DELETE FROM {lake}.lake_compactor_replaced WHERE file_id IN $1", &[id_list(gone)]),
        })
    }

    pub fn requests_with_freed_files(&self, cancel: &Cancel) -> Result<BTreeSet<RequestId>> {
        let sql = format!("SELECT DISTINCT r.request_id FROM {SCHEDULED} WHERE r.request_id IS NOT NULL");
        let ids = self.patiently(cancel, |_| self.query(&sql, &[], |mut row| row.next().map(RequestId)))?;
        Ok(ids.into_iter().collect())
    }

    /// The lake's `delete_older_than` option.
    pub fn delete_older_than(&self, cancel: &Cancel) -> Result<Option<Duration>> {
        let sql = "SELECT value FROM {lake}.ducklake_metadata
                   WHERE key = 'delete_older_than' AND scope IS NULL AND value <> ''";
        let Some(text) = self.patiently(cancel, |_| self.query(sql, &[], |mut row| row.next::<String>()))?.pop() else {
            return Ok(None);
        };
        let sql = "SELECT greatest(epoch_us($1::INTERVAL), 0)";
        Ok(self.connection().query(sql, &[text.into()], |mut row| row.next().map(Duration::from_micros))?.pop())
    }
}
