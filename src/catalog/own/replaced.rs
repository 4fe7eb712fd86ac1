//! The files that compactions have replaced. DuckLake's schedule of files to delete says neither whose a file is,
//! nor why it is there.

use std::collections::BTreeSet;

use super::own_tables::OwnTable;
use crate::catalog::{Catalog, id_list};
use crate::model::{Cancel, RequestId, Result};

pub(in crate::catalog) const REPLACED: OwnTable = OwnTable {
    name: "lake_compactor_replaced",
    steps: &[
        "CREATE TABLE {lake}.lake_compactor_replaced
         (file_id BIGINT NOT NULL, table_id BIGINT NOT NULL, request_id BIGINT)",
        // What earlier compactions replaced is known by their snapshots, as long as those are retained. One
        // snapshot can span tables, and all its files are noted under the first: their folders tell them apart.
        "INSERT INTO {lake}.lake_compactor_replaced (file_id, table_id)
         WITH ours AS (
             SELECT snapshot_id, snapshot_time::TIMESTAMPTZ AS made, split_part(split_part(changes_made, ',', 1), ':', 2) AS first_table
             FROM {lake}.ducklake_snapshot JOIN {lake}.ducklake_snapshot_changes USING (snapshot_id)
             WHERE author = 'lake_compactor' AND changes_made LIKE '%,inline_flush:%')
         SELECT data_file_id, first_table::BIGINT
         FROM {lake}.ducklake_files_scheduled_for_deletion JOIN ours ON schedule_start::TIMESTAMPTZ = made
         UNION SELECT data_file_id, f.table_id FROM {lake}.ducklake_data_file f JOIN ours ON end_snapshot = snapshot_id
         UNION SELECT delete_file_id, f.table_id FROM {lake}.ducklake_delete_file f JOIN ours ON end_snapshot = snapshot_id",
    ],
};

/// A file is scheduled once no snapshot needs it: by a merge at its commit, and after a major compaction by expiry.
const SCHEDULED: &str = "{lake}.lake_compactor_replaced r
                         JOIN {lake}.ducklake_files_scheduled_for_deletion s ON s.data_file_id = r.file_id";

impl Catalog {
    /// Forgets the files that DuckLake's own clean-up has removed.
    pub fn forget_removed(&self, cancel: &Cancel) -> Result<()> {
        let sql = "SELECT file_id FROM {lake}.lake_compactor_replaced
                   EXCEPT SELECT data_file_id FROM {lake}.ducklake_files_scheduled_for_deletion
                   EXCEPT SELECT data_file_id FROM {lake}.ducklake_data_file WHERE end_snapshot IS NOT NULL
                   EXCEPT SELECT delete_file_id FROM {lake}.ducklake_delete_file WHERE end_snapshot IS NOT NULL";
        self.patiently(cancel, |_| {
            let gone = self.query(sql, &[], |row| row.get("file_id"))?;
            if gone.is_empty() {
                return Ok(());
            }
            self.execute("DELETE FROM {lake}.lake_compactor_replaced WHERE file_id IN $1", &[id_list(gone)])
        })
    }

    pub fn requests_with_freed_files(&self, cancel: &Cancel) -> Result<BTreeSet<RequestId>> {
        let sql = format!("SELECT DISTINCT r.request_id FROM {SCHEDULED} WHERE r.request_id IS NOT NULL");
        let ids = self.patiently(cancel, |_| self.query(&sql, &[], |row| row.get("request_id").map(RequestId)))?;
        Ok(ids.into_iter().collect())
    }
}
