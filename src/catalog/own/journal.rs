//! The journal: for each compaction whose inputs are still in storage, how to write its outputs again.

use super::imports::IMPORTS;
use super::own_tables::OwnTable;
use crate::catalog::{Catalog, id_list};
use crate::host::Row;
use crate::model::{Cancel, FileId, Result, TableId, sql};

const JOURNAL: OwnTable = OwnTable {
    name: "lake_compactor_journal",
    steps: &["CREATE TABLE {lake}.lake_compactor_journal
              (table_id BIGINT NOT NULL, first_output BIGINT NOT NULL, last_output BIGINT NOT NULL,
               input_id BIGINT NOT NULL, entry VARCHAR NOT NULL)"],
};

/// What one commit notes of some tasks that follow each other in it.
pub struct JournalRow {
    pub table: TableId,
    /// The place of their first new file among those of the commit, and how many they have.
    pub first_file: usize,
    pub files: usize,
    /// The row stays for as long as this input does.
    pub input: FileId,
    pub entry: String,
}

impl JournalRow {
    /// For a commit whose new files have the ids from `first_id` on.
    fn values(&self, first_id: FileId) -> String {
        let first = first_id.0 + self.first_file as i64;
        let last = first + self.files as i64 - 1;
        format!("({}, {first}, {last}, {}, {})", self.table, self.input, sql::text(&self.entry))
    }
}

impl Catalog {
    /// Part of a commit. A role that may not write the journal compacts without it.
    pub(in crate::catalog) fn write_journal(&self, rows: &[JournalRow], first_id: FileId) -> Result<()> {
        if rows.is_empty() || !self.may_write_own_table(&JOURNAL)? {
            return Ok(());
        }
        self.prepare_own_table(&JOURNAL)?;
        // It may be dropped by hand, as nothing but a rebuild needs it.
        if !self.has_table(JOURNAL.name)? {
            self.take_steps(&JOURNAL, 0)?;
        }
        let values: Vec<String> = rows.iter().map(|row| row.values(first_id)).collect();
        self.execute(&format!("INSERT INTO {{lake}}.lake_compactor_journal VALUES {}", values.join(", ")), &[])
    }

    /// The entry that tells of a file, with the id of its first output.
    pub fn journal_entry(&self, table: TableId, output: FileId, cancel: &Cancel) -> Result<Option<(FileId, String)>> {
        let sql = "SELECT first_output, entry FROM {lake}.lake_compactor_journal
                   WHERE table_id = $1 AND $2 BETWEEN first_output AND last_output";
        self.patiently(cancel, |_| {
            if !self.has_table(JOURNAL.name)? || !self.has_own_table(&JOURNAL)? {
                return Ok(None);
            }
            let read = |row: Row| Ok((row.get("first_output")?, row.get("entry")?));
            Ok(self.query(sql, &[table.0.into(), output.0.into()], read)?.pop())
        })
    }

    /// Deletes the rows whose inputs have been removed, by whichever clean-up.
    pub fn trim_journal(&self, cancel: &Cancel) -> Result<()> {
        self.patiently(cancel, |_| {
            let existing = self.existing_tables(&[JOURNAL.name.into(), IMPORTS.name.into()])?;
            if !existing.contains(JOURNAL.name) || !self.may_write_own_table(&JOURNAL)? {
                return Ok(());
            }
            let mut sql = String::from(
                "SELECT input_id FROM {lake}.lake_compactor_journal
                 EXCEPT SELECT data_file_id FROM {lake}.ducklake_files_scheduled_for_deletion
                 EXCEPT SELECT data_file_id FROM {lake}.ducklake_data_file WHERE end_snapshot IS NOT NULL",
            );
            if existing.contains(IMPORTS.name) {
                sql += " EXCEPT SELECT file_id FROM {lake}.lake_compactor_import";
            }
            let gone = self.query(&sql, &[], |row| row.get("input_id"))?;
            if gone.is_empty() {
                return Ok(());
            }
            self.execute("DELETE FROM {lake}.lake_compactor_journal WHERE input_id IN $1", &[id_list(gone)])
        })
    }
}
