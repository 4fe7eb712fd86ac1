//! Reads the deletes of data files: their delete files, and the positions that the catalog holds itself.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::by_table::ByTable;
use super::files::{TablesById, inlined_deletes_table, snapshots_of, stored_file};
use crate::catalog::connect::{Catalog, union_all};
use crate::model::{Delete, DeleteFile, Deletes, FileId, Result, TableId};

pub(super) const ALL_FILES: RangeInclusive<FileId> = FileId(0)..=FileId(i64::MAX);

/// PostgreSQL locks each table that a transaction reads. By default all its sessions share room for some 6,400 locks.
const TABLES_IN_A_QUERY: usize = 2000;

/// Something that deletes rows of one data file.
struct Against<T> {
    data_file: FileId,
    deletion: T,
}

/// The deletes of several tables.
pub(super) struct DeleteRows {
    files: ByTable<Against<DeleteFile>>,
    inlined: ByTable<Against<Delete>>,
}

impl DeleteRows {
    /// Removes one table's deletes, by data file.
    pub fn take(&mut self, table: TableId) -> Result<HashMap<FileId, Deletes>> {
        let mut deletes = HashMap::<FileId, Deletes>::default();
        for Against { data_file, deletion } in self.files.take(table)? {
            deletes.entry(data_file).or_default().files.push(deletion);
        }
        for Against { data_file, deletion } in self.inlined.take(table)? {
            deletes.entry(data_file).or_default().inlined.push(deletion);
        }
        for of_file in deletes.values_mut() {
            of_file.files.sort_by_key(|file| (file.end.is_none(), file.end, file.begin, file.id));
            of_file.inlined.sort_unstable();
        }
        Ok(deletes)
    }
}

impl Catalog {
    /// The deletes of those of the tables' files whose ids are in a range. It takes three queries, and one more
    /// for each further 2,000 tables that have inlined deletes.
    pub(super) fn delete_rows(&self, tables: &TablesById, files: &RangeInclusive<FileId>) -> Result<DeleteRows> {
        let in_range = format!("BETWEEN {} AND {}", files.start(), files.end());
        Ok(DeleteRows {
            files: self.delete_files(tables, &in_range)?,
            inlined: self.inlined_deletes(&tables.ids(), &in_range)?,
        })
    }

    fn delete_files(&self, tables: &TablesById, in_range: &str) -> Result<ByTable<Against<DeleteFile>>> {
        // File ids only grow. So a file whose id the oldest snapshot had not yet given out was written after it, and if
        // it begins before that snapshot all the same, a flush wrote it.
        let sql = format!(
            "SELECT table_id, data_file_id, delete_file_id, path, path_is_relative, file_size_bytes, footer_size,
                    encryption_key, format, delete_count, begin_snapshot, partial_max, end_snapshot,
                    CASE WHEN partial_max IS NULL AND begin_snapshot < oldest.snapshot_id
                          AND delete_file_id >= oldest.next_file_id THEN oldest.snapshot_id END AS may_reach
             FROM {{lake}}.ducklake_delete_file,
                  (SELECT snapshot_id, next_file_id FROM {{lake}}.ducklake_snapshot ORDER BY snapshot_id LIMIT 1) oldest
             WHERE table_id IN $1 AND data_file_id {in_range}"
        );
        self.by_table(&sql, &tables.ids(), |table, row| {
            let (begin, last, is_dated) = snapshots_of(row)?;
            let format: Option<&str> = row.get("format")?;
            let deletion = DeleteFile {
                id: row.get("delete_file_id")?,
                stored: stored_file(tables.get(table)?, row)?,
                is_vector: format.is_some_and(|format| format.eq_ignore_ascii_case("puffin")),
                count: row.get("delete_count")?,
                begin,
                last,
                is_dated,
                may_reach: row.get("may_reach")?,
                end: row.get("end_snapshot")?,
            };
            Ok(Against { data_file: row.get("data_file_id")?, deletion })
        })
    }

    /// Each table keeps these in a catalog table of its own, from its first inlined delete on.
    fn inlined_deletes(&self, tables: &[TableId], in_range: &str) -> Result<ByTable<Against<Delete>>> {
        let names: Vec<_> = tables.iter().map(|table| inlined_deletes_table(*table)).collect();
        let existing = self.existing_tables(&names)?;
        let mut selects = Vec::new();
        for (table, name) in tables.iter().zip(&names) {
            if existing.contains(name) {
                selects.push(format!(
                    "SELECT {table}::BIGINT AS table_id, file_id, row_id, begin_snapshot
                     FROM {{lake}}.{name} WHERE file_id {in_range}"
                ));
            }
        }
        let read = |selects: &[String]| {
            self.by_table(&union_all(selects), tables, |_, row| {
                let deletion = Delete { position: row.get("row_id")?, snapshot: row.get("begin_snapshot")? };
                Ok(Against { data_file: row.get("file_id")?, deletion })
            })
        };
        let mut found = ByTable::default();
        for share in selects.chunks(self.most_alike_selects(TABLES_IN_A_QUERY)) {
            let is_one_of_many = share.len() < selects.len();
            found.extend(if is_one_of_many { self.releasing_locks(|| read(share))? } else { read(share)? });
        }
        Ok(found)
    }
}
