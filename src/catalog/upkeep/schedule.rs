//! DuckLake's schedule of files to delete. A file enters it once no snapshot needs it.

use crate::catalog::Catalog;
use crate::catalog::own::replaced::REPLACED;
use crate::catalog::read::files::id_list;
use crate::catalog::read::tables::path_under;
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
}

impl Catalog {
    /// Visits the files that were scheduled up to a moment, a page at a time. No transaction is open during a visit.
    pub fn for_each_scheduled_page(
        &self,
        until: Timestamp,
        cancel: &Cancel,
        mut visit: impl FnMut(Vec<ScheduledFile>) -> Result<()>,
    ) -> Result<()> {
        let mut after = FileId(-1);
        loop {
            cancel.check()?;
            let page = self.patiently(cancel, |_| self.scheduled_page(after, until))?;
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
        let sql = format!(
            "SELECT s.data_file_id, s.path, s.path_is_relative, s.schedule_start::TIMESTAMPTZ, r.table_id
             FROM {{lake}}.ducklake_files_scheduled_for_deletion s LEFT JOIN ({replaced}) r ON r.file_id = s.data_file_id
             WHERE s.data_file_id > $1 AND s.schedule_start::TIMESTAMPTZ <= $2::TIMESTAMPTZ
             ORDER BY s.data_file_id LIMIT $3"
        );
        self.query(&sql, &[after.0.into(), until.to_string().into(), PAGE.into()], |mut row| {
            let id = row.next()?;
            let path = path_under(&self.lake.data_path, &mut row)?;
            Ok(ScheduledFile { id, path, since: row.next()?, replaced_in: row.next()? })
        })
    }

    /// Takes files off the schedule, without touching storage.
    pub fn unschedule(&self, files: &[FileId], cancel: &Cancel) -> Result<()> {
        let ids = [id_list(files.iter().copied())];
        self.patiently(cancel, |_| {
            self.execute("DELETE FROM {lake}.ducklake_files_scheduled_for_deletion WHERE data_file_id IN $1", &ids)?;
            if self.has_own_table(&REPLACED)? {
                self.execute("DELETE FROM {lake}.lake_compactor_replaced WHERE file_id IN $1", &ids)?;
            }
            Ok(())
        })
    }

    /// Deletes the rows, dated 1970, by which a failed removal had handed these files to DuckLake.
    pub(super) fn withdraw_from_removal(&self, paths: &[&str]) -> Result<()> {
        let paths: foldhash::HashSet<&str> = paths.iter().copied().collect();
        let sql = "SELECT data_file_id, path, path_is_relative FROM {lake}.ducklake_files_scheduled_for_deletion
                   WHERE schedule_start::TIMESTAMPTZ = $1::TIMESTAMPTZ";
        let mut ids = Vec::new();
        self.for_each(sql, &[Timestamp(0).to_string().into()], |mut row| {
            let id = row.next()?;
            if paths.contains(path_under(&self.lake.data_path, &mut row)?.as_str()) {
                ids.push(id);
            }
            Ok(())
        })?;
        self.execute(
            "DELETE FROM {lake}.ducklake_files_scheduled_for_deletion WHERE data_file_id IN $1",
            &[id_list(ids)],
        )
    }
}
