//! A table as a compaction needs it: where its files go, and how they are written.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Column, FieldId, MappedName, TableId};

/// A live table: its names, its folder and its options.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub id: TableId,
    pub schema_id: i64,
    /// As results show it: `main`, or `sales.eu` for a nested schema.
    pub schema: String,
    /// For a nested schema, the names from its top-level schema down to its own. Otherwise it is empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nested_path: Vec<String>,
    pub name: String,
    /// In full, and ending in a separator.
    pub folder: String,
    /// DuckLake's options in force: the table's, else its schema's, else the lake's.
    pub options: BTreeMap<String, String>,
}

impl Table {
    /// The caller's settings by which a partition filter is read. They travel among the options.
    pub const SESSION_SETTINGS: [&str; 1] = ["TimeZone"];

    /// The names from the top-level schema down to the table's own schema.
    pub fn schema_path(&self) -> Vec<&str> {
        if self.nested_path.is_empty() {
            return vec![&self.schema];
        }
        self.nested_path.iter().map(String::as_str).collect()
    }

    /// Whether `skip_stats_columns` lists the field. It and all fields below it then get counts, but no bounds.
    pub fn skips_statistics_of(&self, field: FieldId) -> bool {
        let Some(listed) = self.options.get("skip_stats_columns") else { return false };
        listed.split(',').any(|id| id.trim().parse() == Ok(field.0))
    }

    /// One of its options, as true or false.
    pub fn flag(&self, option: &str) -> Option<bool> {
        self.options.get(option).map(|value| value.eq_ignore_ascii_case("true"))
    }

    /// One of its options, as a number.
    pub fn number<T: std::str::FromStr>(&self, option: &str) -> Option<T> {
        self.options.get(option)?.parse().ok()
    }

    pub fn row_group_rows(&self) -> u64 {
        self.number("parquet_row_group_size").unwrap_or(122_880).max(1)
    }

    pub fn is_encrypted(&self) -> bool {
        self.flag("encrypted") == Some(true)
    }

    /// DuckLake's next DELETE then flattens the history of a file's deletes.
    pub fn writes_deletion_vectors(&self) -> bool {
        self.flag("write_deletion_vectors") == Some(true)
    }
}

impl std::fmt::Display for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}

/// What the rewriting of a table's files needs beside the files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub lake: String,
    pub table: Table,
    /// Today's columns, in which the sort keys are written.
    pub columns: Vec<Column>,
    /// Every field that a retained snapshot sees, dropped ones included, at its newest type.
    pub visible_columns: Vec<Column>,
    /// Today's, if the table is partitioned.
    pub partition_spec: Option<PartitionSpec>,
    pub sort: Vec<SortKey>,
    pub mappings: BTreeMap<i64, Vec<MappedName>>,
}

/// One entry of `SORTED BY`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SortKey {
    pub expression: String,
    pub descending: bool,
    pub nulls_first: bool,
}

/// One version of `PARTITIONED BY`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartitionSpec {
    pub id: i64,
    pub keys: Vec<PartitionKey>,
}

/// One entry of `PARTITIONED BY`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartitionKey {
    /// As it stands in folders and labels.
    pub name: String,
    pub field: FieldId,
    /// As the catalog has it, such as `identity`, `month` or `bucket(8)`.
    pub transform: String,
}

/// The values that a file's rows have for the partition keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Partition {
    /// The partition spec that its files were written under, if any.
    pub spec: Option<i64>,
    /// Each key's name and value, in the spec's order.
    pub values: Vec<(String, Option<String>)>,
}

impl Partition {
    pub const NULL_IN_PATH: &str = "__HIVE_DEFAULT_PARTITION__";

    /// Such as `year=2026/region=eu`, or `None` for files without a partition.
    pub fn label(&self) -> Option<String> {
        if self.values.is_empty() {
            return None;
        }
        let mut pairs = Vec::new();
        for (key, value) in &self.values {
            pairs.push(format!("{key}={}", value.as_deref().unwrap_or("NULL")));
        }
        Some(pairs.join("/"))
    }
}
