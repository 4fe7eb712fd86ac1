//! The catalog rows of new files.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::removal::relative_to;
use crate::catalog::{Catalog, Change};
use crate::host::Type::{self, Bool, Int, Text};
use crate::host::Value;
use crate::model::{FileId, Result, SnapshotId, Statistics, StoredFile, Table};

const STORED: [(&str, Type); 5] = [
    ("path", Text),
    ("path_is_relative", Bool),
    ("file_size_bytes", Int),
    ("footer_size", Int),
    ("encryption_key", Text),
];

const DATA_FILE: [(&str, Type); 8] = [
    ("data_file_id", Int),
    ("table_id", Int),
    ("begin_snapshot", Int),
    ("partial_max", Int),
    ("file_format", Text),
    ("record_count", Int),
    ("row_id_start", Int),
    ("partition_id", Int),
];

const DELETE_FILE: [(&str, Type); 7] = [
    ("delete_file_id", Int),
    ("table_id", Int),
    ("begin_snapshot", Int),
    ("partial_max", Int),
    ("format", Text),
    ("delete_count", Int),
    ("data_file_id", Int),
];

const PARTITION_VALUE: [(&str, Type); 4] =
    [("data_file_id", Int), ("table_id", Int), ("partition_key_index", Int), ("partition_value", Text)];

/// The column statistics have all but the last two.
const STATISTICS: [(&str, Type); 12] = [
    ("data_file_id", Int),
    ("table_id", Int),
    ("column_id", Int),
    ("column_size_bytes", Int),
    ("value_count", Int),
    ("null_count", Int),
    ("min_value", Text),
    ("max_value", Text),
    ("contains_nan", Bool),
    ("extra_stats", Text),
    ("variant_path", Text),
    ("shredded_type", Text),
];

impl Catalog {
    /// Gives the new files ids from `first_id` on, and returns those of the data files. An output without snapshots of
    /// its own begins at `snapshot`.
    pub(in crate::catalog) fn insert_files(
        &self,
        table: &Table,
        changes: &[Change],
        first_id: i64,
        snapshot: SnapshotId,
    ) -> Result<Vec<FileId>> {
        let table_id = || Value::Int(table.id.0);
        let with_file = |row: &[Value], file: &StoredFile| {
            let key = file.key.as_ref().map(|key| BASE64_STANDARD.encode(&key.0));
            [row, &relative_to(&table.folder, &file.path), &[file.size.into(), file.footer_size.into(), key.into()]]
                .concat()
        };
        let outputs =
            changes.iter().flat_map(|change| change.rewritten.outputs.iter().map(|output| (change.task, output)));
        let outputs: Vec<_> = (first_id..).zip(outputs).collect();

        let rows = outputs.iter().map(|&(id, (task, output))| {
            let (begin, last) = output.snapshots.map_or((snapshot.0, None), |(begin, last)| (begin.0, Some(last.0)));
            let (rows, start, spec) = (output.rows.into(), output.row_id_start.into(), task.partition.spec.into());
            with_file(
                &[id.into(), table_id(), begin.into(), last.into(), "parquet".into(), rows, start, spec],
                &output.stored,
            )
        });
        self.insert("ducklake_data_file", &[&DATA_FILE[..], &STORED].concat(), rows)?;

        let carried = outputs.iter().filter_map(|(id, (_, output))| Some((*id, output.deletes.as_ref()?)));
        let folded = changes.iter().flat_map(|change| &change.rewritten.folded).map(|(input, file)| (input.0, file));
        let rows = (first_id + outputs.len() as i64..).zip(carried.chain(folded)).map(|(id, (data_file, file))| {
            let (begin, last, count) = (file.begin.0.into(), file.last.0.into(), file.count.into());
            with_file(&[id.into(), table_id(), begin, last, "parquet".into(), count, data_file.into()], &file.stored)
        });
        self.insert("ducklake_delete_file", &[&DELETE_FILE[..], &STORED].concat(), rows)?;

        let rows = outputs.iter().flat_map(|&(id, (task, _))| {
            let values = task.partition.values.iter().enumerate();
            values.map(move |(key, (_, value))| vec![id.into(), table_id(), key.into(), value.clone().into()])
        });
        self.insert("ducklake_file_partition_value", &PARTITION_VALUE, rows)?;

        for (name, shredded, width) in
            [("ducklake_file_column_stats", false, 10), ("ducklake_file_variant_stats", true, 12)]
        {
            let rows = outputs.iter().flat_map(|&(id, (_, output))| {
                let chosen =
                    output.statistics.iter().filter(move |statistics| statistics.shredded.is_some() == shredded);
                chosen.map(move |statistics| statistics_row(id, table, statistics))
            });
            self.insert(name, &STATISTICS[..width], rows)?;
        }
        Ok(outputs.iter().map(|output| FileId(output.0)).collect())
    }
}

fn statistics_row(file: i64, table: &Table, statistics: &Statistics) -> Vec<Value> {
    let Statistics { field, shredded, bytes, values, nulls, min, max, has_nan, extra, .. } = statistics.clone();
    let mut row = vec![file.into(), table.id.0.into(), field.0.into(), bytes.into(), values.into(), nulls.into()];
    row.extend([min.into(), max.into(), has_nan.into(), extra.into()]);
    row.extend(shredded.into_iter().flat_map(|(path, kind)| [path.into(), kind.into()]));
    row
}
