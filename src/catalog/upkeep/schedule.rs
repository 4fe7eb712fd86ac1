//! DuckLake's schedule of files to delete. A file enters it once no snapshot needs it.

use crate::catalog::own::imports::{IMPORTS, Import, LEFT_IMPORTS};
use crate::catalog::own::replaced::REPLACED;
use crate::catalog::read::tables::path_under;
use crate::catalog::{Catalog, id_list};
use crate::host::Row;
use crate::model::{Cancel, FileId, Result, TableId, Timestamp};

/// The files that are read, and removed, at a time.
const PAGE: u64 = 5000;

#[derive(Clone, Debug, PartialEq)]
pub struct ScheduledFile {
    pub id: FileId,
    pub path: String,
    pub since: Timestamp,
    /// Its table, if a compaction of ours has replaced it on a lake that has a queue.
    pub replaced_in: Option<TableId>,
    /// Only where we have noted that it was imported.
    pub import: Option<Import>,
}

impl Catalog {
    /// Visits the files that were scheduled up to a moment, a page at a time. No transaction is open during a visit.
    pub fn for_each_scheduled_page(
        &self,
        until: Timestamp,
        cancel: &Cancel,
        visit: impl FnMut(Vec<ScheduledFile>) -> Result<()>,
    ) -> Result<()> {
        self.for_each_page(cancel, |after| self.scheduled_page(after, until), visit)
    }

    /// Likewise the imported files that have left both the catalog and the schedule.
    pub fn for_each_page_of_left_imports(
        &self,
        cancel: &Cancel,
        visit: impl FnMut(Vec<ScheduledFile>) -> Result<()>,
    ) -> Result<()> {
        self.for_each_page(cancel, |after| self.page_of_left_imports(after), visit)
    }

    fn for_each_page(
        &self,
        cancel: &Cancel,
        page_after: impl Fn(FileId) -> Result<Vec<ScheduledFile>>,
        mut visit: impl FnMut(Vec<ScheduledFile>) -> Result<()>,
    ) -> Result<()> {
        let mut after = FileId(-1);
        loop {
            cancel.check()?;
            let page = self.patiently(cancel, |_| page_after(after))?;
            let Some(last) = page.last() else { return Ok(()) };
            after = last.id;
            let is_last_page = (page.len() as u64) < PAGE;
            visit(page)?;
            if is_last_page {
                return Ok(());
            }
        }
    }

    fn scheduled_page(&self, after: FileId, until: Timestamp) -> Result<Vec<ScheduledFile>> {
        let replaced = if self.has_own_table(&REPLACED)? {
            "SELECT file_id, min(table_id) AS table_id FROM {lake}.lake_compactor_replaced GROUP BY file_id"
        } else {
            "SELECT NULL::BIGINT AS file_id, NULL::BIGINT AS table_id"
        };
        let imports = if self.has_own_table(&IMPORTS)? {
            "SELECT file_id, table_id, handed_over FROM {lake}.lake_compactor_import"
        } else {
            "SELECT NULL::BIGINT AS file_id, NULL::BIGINT AS table_id, NULL::BIGINT AS handed_over"
        };
        let sql = format!(
            "SELECT s.data_file_id AS file_id, s.path, s.path_is_relative, s.schedule_start::TIMESTAMPTZ AS since,
                    r.table_id AS replaced_in, i.table_id AS imported_into, i.handed_over <> 0 AS handed_over
             FROM {{lake}}.ducklake_files_scheduled_for_deletion s
             LEFT JOIN ({replaced}) r ON r.file_id = s.data_file_id LEFT JOIN ({imports}) i ON i.file_id = s.data_file_id
             WHERE s.data_file_id > $1 AND s.schedule_start::TIMESTAMPTZ <= $2::TIMESTAMPTZ
             ORDER BY s.data_file_id LIMIT $3"
        );
        self.query(&sql, &[after.0.into(), until.to_string().into(), PAGE.into()], |row| self.scheduled_file(row))
    }

    fn page_of_left_imports(&self, after: FileId) -> Result<Vec<ScheduledFile>> {
        if !self.has_own_table(&IMPORTS)? {
            return Ok(Vec::new());
        }
        let sql = format!(
            "SELECT file_id, path, in_data_path <> 0 AS path_is_relative, since, NULL::BIGINT AS replaced_in,
                    table_id AS imported_into, handed_over <> 0 AS handed_over
             FROM {LEFT_IMPORTS} AND file_id > $1 ORDER BY file_id LIMIT $2"
        );
        self.query(&sql, &[after.0.into(), PAGE.into()], |row| self.scheduled_file(row))
    }

    fn scheduled_file(&self, row: Row) -> Result<ScheduledFile> {
        let table = row.get("imported_into")?;
        let import = row.get::<Option<bool>>("handed_over")?.map(|handed_over| Import { table, handed_over });
        Ok(ScheduledFile {
            id: row.get("file_id")?,
            path: path_under(&self.lake.data_path, row)?,
            since: row.get("since")?,
            replaced_in: row.get("replaced_in")?,
            import,
        })
    }

    /// Takes files off the schedule, without touching storage.
    pub(in crate::catalog) fn unschedule(&self, files: &[FileId], cancel: &Cancel) -> Result<()> {
        let ids = [id_list(files.iter().copied())];
        self.patiently(cancel, |_| {
            self.execute("DELETE FROM {lake}.ducklake_files_scheduled_for_deletion WHERE data_file_id IN $1", &ids)?;
            if self.has_own_table(&REPLACED)? {
                self.execute("DELETE FROM {lake}.lake_compactor_replaced WHERE file_id IN $1", &ids)?;
            }
            Ok(())
        })
    }
}
