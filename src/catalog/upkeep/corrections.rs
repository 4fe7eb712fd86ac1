//! Puts right what the catalog says of a table's files and bounds.

use super::bounds::ColumnBounds;
use super::files::CatalogFile;
use crate::catalog::commit::set_sizes;
use crate::catalog::{Catalog, Statement};
use crate::model::{Cancel, Error, FieldId, FileId, Result, SnapshotId, Statistics, Table};

/// A short commit gets past busy writers.
pub const MOST_CORRECTIONS: usize = 100;

/// New values for one row of the catalog.
#[derive(Clone, Debug)]
pub enum Correction {
    /// The file's sizes and counts. Where its path changes too, the old file is scheduled for deletion.
    File {
        old_path: String,
        new: CatalogFile,
    },
    FileStatistics(FileId, Statistics),
    TableBounds {
        field: FieldId,
        bounds: ColumnBounds,
        has_null: Option<bool>,
    },
}

impl Catalog {
    /// Commits at most `MOST_CORRECTIONS` with a snapshot of their own, by which other connections know to read the
    /// statistics again. `corrections` is told the snapshot before that one.
    pub fn correct(
        &self,
        table: &Table,
        message: &str,
        cancel: &Cancel,
        mut corrections: impl FnMut(SnapshotId) -> Result<Vec<Correction>>,
    ) -> Result<SnapshotId> {
        self.commit_small(&format!("merge_adjacent:{}", table.id), message, MOST_CORRECTIONS, cancel, |snapshot| {
            let corrections = corrections(SnapshotId(snapshot.id.0 - 1))?;
            let mut statements = Vec::new();
            // A replaced file needs an id of its own on the schedule.
            let mut replaced = Vec::new();
            for (free_id, correction) in (0..snapshot.next_file_id).rev().zip(&corrections) {
                statements.push(match correction {
                    Correction::File { old_path, new } => {
                        replaced.extend((*old_path != new.stored.path).then_some((FileId(free_id), old_path.as_str())));
                        self.update_of_file(table, old_path, new)
                    }
                    Correction::FileStatistics(file, statistics) => self.update_of_statistics(*file, statistics),
                    Correction::TableBounds { field, bounds, has_null } => {
                        let sql = "UPDATE {lake}.ducklake_table_column_stats SET contains_null = $3, contains_nan = $4
                                   WHERE table_id = $1 AND column_id = $2";
                        self.write_bounds(table.id, *field, bounds)?;
                        Statement::new(
                            sql,
                            [table.id.0.into(), field.0.into(), (*has_null).into(), bounds.has_nan.into()],
                        )
                    }
                });
            }
            self.expect_old_paths(&corrections, cancel)?;
            statements.push(set_sizes([table.id]));
            self.execute_all(&statements)?;
            self.schedule(replaced.into_iter(), snapshot.time)?;
            Ok(snapshot.id)
        })
    }

    fn expect_old_paths(&self, corrections: &[Correction], cancel: &Cancel) -> Result<()> {
        let mut expected = Vec::new();
        for correction in corrections {
            if let Correction::File { old_path, new } = correction {
                expected.push((new.id, old_path.clone()));
            }
        }
        expected.sort();
        let rows = self.file_rows(expected.iter().map(|(id, _)| *id), cancel)?;
        if !rows.into_iter().map(|row| (row.id, row.path)).eq(expected) {
            return Err(Error::Deferred("another commit has replaced the file first".into()));
        }
        Ok(())
    }

    fn update_of_file(&self, table: &Table, old_path: &str, file: &CatalogFile) -> Statement {
        let (catalog_table, id, count) = match file.deletes_from {
            None => ("ducklake_data_file", "data_file_id", "record_count"),
            Some(_) => ("ducklake_delete_file", "delete_file_id", "delete_count"),
        };
        let mut assignments = format!("file_size_bytes = $2, {count} = $3");
        if !file.is_vector {
            assignments += ", footer_size = $4";
        }
        if old_path != file.stored.path {
            assignments += ", path = $5, path_is_relative = true";
            if file.deletes_from.is_none() {
                assignments += ", row_id_start = $6";
            }
            if self.version().has_column(catalog_table, "row_group_count") {
                assignments += ", row_group_count = $7";
            }
        }
        let CatalogFile { stored, rows, row_id_start, row_groups, .. } = file;
        let in_folder = stored.path.strip_prefix(&table.folder).unwrap_or_default();
        let parameters = [
            file.id.0.into(),
            stored.size.into(),
            (*rows).into(),
            stored.footer_size.into(),
            in_folder.into(),
            (*row_id_start).into(),
            (*row_groups).into(),
        ];
        Statement::new(format!("UPDATE {{lake}}.{catalog_table} SET {assignments} WHERE {id} = $1"), parameters)
    }

    fn update_of_statistics(&self, file: FileId, statistics: &Statistics) -> Statement {
        let sql = format!(
            "UPDATE {{lake}}.ducklake_file_column_stats
             SET min_value = $3, max_value = $4, value_count = $5, null_count = $6, contains_nan = $7{}
             WHERE data_file_id = $1 AND column_id = $2",
            self.as_inexact("ducklake_file_column_stats")
        );
        let Statistics { field, min, max, values, nulls, has_nan, .. } = statistics.clone();
        let parameters =
            [file.0.into(), field.0.into(), min.into(), max.into(), values.into(), nulls.into(), has_nan.into()];
        Statement::new(sql, parameters)
    }
}
