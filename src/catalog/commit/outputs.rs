//! The catalog rows of new files.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::batch::Change;
use super::removal::with_path;
use crate::catalog::{Catalog, NewRow};
use crate::model::{FileId, NewDeleteFile, Output, Partition, Result, SnapshotId, Statistics, StoredFile, Table};

/// The rows that a commit adds for its new files.
pub(super) struct NewFiles {
    /// The first id that they leave free.
    pub next_id: FileId,
    /// The data files that begin at the commit, or whose delete file does.
    pub begun_anew: Vec<FileId>,
    snapshot: SnapshotId,
    data_files: Vec<NewRow>,
    delete_files: Vec<NewRow>,
    partition_values: Vec<NewRow>,
    column_statistics: Vec<NewRow>,
    variant_statistics: Vec<NewRow>,
}

impl NewFiles {
    /// Gives the files ids from `first_id` on. An output without snapshots of its own begins at `snapshot`.
    pub fn of(changes: &[Change], first_id: FileId, snapshot: SnapshotId) -> Self {
        let mut files = Self {
            next_id: first_id,
            begun_anew: Vec::new(),
            snapshot,
            data_files: Vec::new(),
            delete_files: Vec::new(),
            partition_values: Vec::new(),
            column_statistics: Vec::new(),
            variant_statistics: Vec::new(),
        };
        for Change { task, rewritten } in changes {
            for output in &rewritten.outputs {
                files.add_output(task.table(), &output.partition, output);
            }
            for (input, folded) in &rewritten.folded {
                let emptied = task.inputs.iter().find(|file| file.id == *input).and_then(|file| file.deletes.emptied);
                let row = files.delete_file_row(task.table(), *input, folded);
                let row = with_snapshots(row, folded.begin, Some(folded.last));
                files.delete_files.push(row.with("end_snapshot", emptied.map(|snapshot| snapshot.0)));
            }
            for (input, successor) in task.inputs.iter().zip(&rewritten.successor) {
                let row = files.delete_file_row(task.table(), input.id, successor);
                files.delete_files.push(with_snapshots(row, snapshot, None).with("end_snapshot", None::<i64>));
                files.begun_anew.push(input.id);
            }
        }
        files
    }

    fn take_id(&mut self) -> FileId {
        let id = self.next_id;
        self.next_id.0 += 1;
        id
    }

    fn add_output(&mut self, table: &Table, partition: &Partition, output: &Output) {
        let id = self.take_id();
        let row = file_row(table, &output.stored)
            .with("data_file_id", id.0)
            .with("file_format", "parquet")
            .with("record_count", output.rows)
            .with("row_group_count", output.row_groups)
            .with("row_id_start", output.row_id_start)
            .with("partition_id", partition.spec);
        match output.snapshots {
            Some((begin, last)) => self.data_files.push(with_snapshots(row, begin, Some(last))),
            None => {
                self.data_files.push(with_snapshots(row, self.snapshot, None));
                self.begun_anew.push(id);
            }
        }
        if let Some(deletes) = &output.deletes {
            let row = self.delete_file_row(table, id, deletes);
            let row = match output.snapshots {
                Some(_) => with_snapshots(row, deletes.begin, Some(deletes.last)),
                None => with_snapshots(row, self.snapshot, None),
            };
            self.delete_files.push(row.with("end_snapshot", None::<i64>));
        }
        for (index, (_, value)) in partition.values.iter().enumerate() {
            let row = row_about(table, id).with("partition_key_index", index).with("partition_value", value.clone());
            self.partition_values.push(row);
        }
        for statistics in &output.statistics {
            self.add_statistics(table, id, statistics);
        }
    }

    fn delete_file_row(&mut self, table: &Table, data_file: FileId, deletes: &NewDeleteFile) -> NewRow {
        file_row(table, &deletes.stored)
            .with("delete_file_id", self.take_id().0)
            .with("data_file_id", data_file.0)
            .with("format", "parquet")
            .with("delete_count", deletes.count)
            .with("row_group_count", deletes.row_groups)
    }

    fn add_statistics(&mut self, table: &Table, file: FileId, statistics: &Statistics) {
        // Where a bound is unknown, so is whether it is exact.
        let min_is_exact = statistics.min.as_ref().map(|_| statistics.exact);
        let max_is_exact = statistics.max.as_ref().map(|_| statistics.exact);
        let row = row_about(table, file)
            .with("column_id", statistics.field.0)
            .with("column_size_bytes", statistics.bytes)
            .with("value_count", statistics.values)
            .with("null_count", statistics.nulls)
            .with("min_value", statistics.min.clone())
            .with("max_value", statistics.max.clone())
            .with("contains_nan", statistics.has_nan)
            .with("extra_stats", statistics.extra.clone());
        match &statistics.shredded {
            Some((path, kind)) => {
                let row = row.with("variant_path", path.as_str()).with("shredded_type", kind.as_str());
                self.variant_statistics.push(row);
            }
            None => {
                let row = row.with("min_is_exact", min_is_exact).with("max_is_exact", max_is_exact);
                self.column_statistics.push(row);
            }
        }
    }
}

impl Catalog {
    pub(super) fn insert_new_files(&self, files: &NewFiles) -> Result<()> {
        self.insert_rows("ducklake_data_file", &files.data_files)?;
        self.insert_rows("ducklake_delete_file", &files.delete_files)?;
        self.insert_rows("ducklake_file_partition_value", &files.partition_values)?;
        self.insert_rows("ducklake_file_column_stats", &files.column_statistics)?;
        self.insert_rows("ducklake_file_variant_stats", &files.variant_statistics)
    }
}

fn row_about(table: &Table, file: FileId) -> NewRow {
    NewRow::default().with("data_file_id", file.0).with("table_id", table.id.0)
}

/// What the rows of data files and of delete files have in common.
fn file_row(table: &Table, file: &StoredFile) -> NewRow {
    with_path(NewRow::default(), &table.folder, &file.path)
        .with("table_id", table.id.0)
        .with("file_size_bytes", file.size)
        .with("footer_size", file.footer_size)
        .with("encryption_key", file.key.as_ref().map(|key| BASE64_STANDARD.encode(&key.0)))
}

fn with_snapshots(row: NewRow, begin: SnapshotId, last: Option<SnapshotId>) -> NewRow {
    row.with("begin_snapshot", begin.0).with("partial_max", last.map(|last| last.0))
}
