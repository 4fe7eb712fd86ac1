//! Reads the partition specs of tables, and the partition values of their files.

use std::collections::BTreeMap;

use super::by_table::ByTable;
use crate::catalog::connect::Catalog;
use crate::model::{
    Column, ColumnVersion, FieldId, FileId, Partition, PartitionKey, PartitionSpec, Result, SnapshotId, TableId,
};

/// A row of `ducklake_partition_column`.
pub(super) struct KeyRow {
    spec: i64,
    is_in_force: bool,
    /// The snapshot that replaced the spec.
    end: Option<SnapshotId>,
    field: FieldId,
    transform: String,
}

/// A row of `ducklake_file_partition_value`.
pub(super) struct ValueRow {
    pub file: FileId,
    pub value: Option<String>,
}

/// All the partition specs that a table has had.
#[derive(Default)]
pub(super) struct Specs {
    pub keys: BTreeMap<i64, Vec<PartitionKey>>,
    in_force: Option<i64>,
    /// The snapshot that replaced the last spec with a `bucket` key.
    pub bucketed_until: Option<SnapshotId>,
}

impl Specs {
    pub fn new(rows: Vec<KeyRow>, versions: &[ColumnVersion]) -> Self {
        let mut specs = Self::default();
        for KeyRow { spec, is_in_force, end, field, transform } in rows {
            if transform.starts_with("bucket") {
                specs.bucketed_until = specs.bucketed_until.max(end);
            }
            let column = newest_column(versions, field).map_or("column", |column| &column.name);
            let keys = specs.keys.entry(spec).or_default();
            keys.push(PartitionKey { name: key_name(&transform, column, keys), field, transform });
            if is_in_force {
                specs.in_force = specs.in_force.max(Some(spec));
            }
        }
        specs
    }

    /// The spec that new files are written under.
    pub fn in_force(&self) -> Option<PartitionSpec> {
        let id = self.in_force?;
        Some(PartitionSpec { id, keys: self.keys.get(&id)?.clone() })
    }

    /// Gives each value the name of its key.
    pub fn partition(&self, spec: Option<i64>, values: &[Option<String>]) -> Partition {
        let keys = spec.and_then(|spec| self.keys.get(&spec));
        let mut named = Vec::with_capacity(values.len());
        for (number, value) in values.iter().enumerate() {
            let name = match keys.and_then(|keys| keys.get(number)) {
                Some(key) => key.name.clone(),
                None => unnamed_key(number),
            };
            named.push((name, value.clone()));
        }
        Partition { spec, values: named }
    }
}

/// The name for a key of a spec that files still have, and that the catalog no longer describes.
pub(super) fn unnamed_key(position: usize) -> String {
    format!("key{position}")
}

pub(super) fn newest_column(versions: &[ColumnVersion], field: FieldId) -> Option<&Column> {
    let of_field = versions.iter().filter(|version| version.column.id == field);
    of_field.max_by_key(|version| version.begin).map(|version| &version.column)
}

/// The name that DuckLake gives to a key in its folders: the column's, or the transform's, such as `epoch_day`. Where an
/// earlier key has that name, the column's name is added, and then a number.
fn key_name(transform: &str, column: &str, earlier: &[PartitionKey]) -> String {
    let is_taken = |name: &str| earlier.iter().any(|key| key.name.eq_ignore_ascii_case(name));
    let short = match transform.split_once('(') {
        Some((function, _)) => function,
        None if transform == "identity" => column,
        None => transform,
    };
    if !is_taken(short) {
        return short.into();
    }
    let mut name = format!("{short}_{column}");
    let mut number = 2;
    while is_taken(&name) {
        name = format!("{short}_{column}_{number}");
        number += 1;
    }
    name
}

impl Catalog {
    pub(super) fn partition_key_rows(&self, tables: &[TableId]) -> Result<ByTable<KeyRow>> {
        let sql =
            "SELECT table_id, partition_id, info.begin_snapshot IS NOT NULL AND info.end_snapshot IS NULL AS in_force,
                          info.end_snapshot, column_id, transform
                   FROM {lake}.ducklake_partition_column
                   LEFT JOIN {lake}.ducklake_partition_info info USING (table_id, partition_id)
                   WHERE table_id IN $1 ORDER BY partition_key_index";
        self.by_table(sql, tables, |_, row| {
            Ok(KeyRow {
                spec: row.get("partition_id")?,
                is_in_force: row.get("in_force")?,
                end: row.get("end_snapshot")?,
                field: row.get("column_id")?,
                transform: row.get("transform")?,
            })
        })
    }

    /// The values of each file are in the order of their keys.
    pub(super) fn partition_value_rows(&self, tables: &[TableId]) -> Result<ByTable<ValueRow>> {
        let sql = "SELECT table_id, data_file_id, partition_value FROM {lake}.ducklake_file_partition_value
                   WHERE table_id IN $1 ORDER BY partition_key_index";
        self.by_table(sql, tables, |_, row| {
            Ok(ValueRow { file: row.get("data_file_id")?, value: row.get("partition_value")? })
        })
    }
}
