//! A query over data files. Paths and keys reach DuckDB as variables, not as SQL text.

use std::sync::Arc;

use super::projection::{self, Purpose};
use super::session::ShapedFile;
use crate::host::{Connection, Value};
use crate::model::{Column, FieldId, Key, Result, sql};
use crate::rewrite::input::row_ids::first_id;

/// The most branches in one statement. A branch reads files that are alike.
const MOST_BRANCHES: usize = 64;

/// The names of the internal columns in a query. A row's origin is its position in all the files together.
pub const ROW_ID: &str = "__compactor_row_id";
pub const SNAPSHOT: &str = "__compactor_snapshot";
pub const ORIGIN: &str = "__compactor_origin";

/// The name that a query gives to a table's column.
pub fn name_of(field: FieldId) -> String {
    format!("__compactor_{field}")
}

/// Whether one `read_parquet` can take both.
fn are_alike(one: &ShapedFile, other: &ShapedFile) -> bool {
    Arc::ptr_eq(&one.shape, &other.shape) && one.file.stored.key.is_none() && other.file.stored.key.is_none()
}

/// Cuts files into sequences that one statement each can read.
pub fn sequences<'s, 'a>(mut files: &'s [ShapedFile<'a>]) -> Vec<&'s [ShapedFile<'a>]> {
    let mut sequences = Vec::new();
    while !files.is_empty() {
        let length = files.chunk_by(are_alike).take(MOST_BRANCHES).map(<[_]>::len).sum();
        let (sequence, rest) = files.split_at(length);
        sequences.push(sequence);
        files = rest;
    }
    sequences
}

/// The columns of a query, beside the internal ones.
#[derive(Clone, Copy)]
pub struct Selected<'a> {
    /// They come under the names of `name_of`.
    pub by_id: &'a [Column],
    pub purpose: Purpose<'a>,
    /// They come under their own names, as a reader sees them.
    pub by_name: &'a [Column],
}

/// A connection, with the variables that its query names.
pub struct Scan {
    pub connection: Connection,
    variables: usize,
}

impl Scan {
    pub fn new(connection: Connection) -> Self {
        Self { connection, variables: 0 }
    }

    /// SQL for a value.
    pub fn variable(&mut self, value: Value) -> Result<String> {
        self.variables += 1;
        self.connection.execute(&format!("SET VARIABLE v{} = $1", self.variables), &[value])?;
        Ok(format!("getvariable('v{}')", self.variables))
    }

    /// SQL for the `encryption_config` of a file with this key.
    pub fn encryption(&mut self, key: &Key) -> Result<String> {
        Ok(format!("{{'footer_key_value': {}}}", self.variable(Value::Blob(key.0.to_vec()))?))
    }

    /// `files` are one sequence.
    pub fn query(&mut self, files: &[ShapedFile], selected: Selected) -> Result<String> {
        let mut branches = Vec::new();
        let mut rows_before = 0;
        for alike in files.chunk_by(are_alike) {
            let mut first_rows = Vec::with_capacity(alike.len());
            for input in alike {
                first_rows.push(rows_before);
                rows_before += input.file.rows as i64;
            }
            let mut columns = table_columns(alike, selected)?;
            columns.push(format!("{} AS {ROW_ID}", row_id(alike)?));
            columns.push(format!("{} AS {SNAPSHOT}", snapshot(alike)));
            columns.push(format!("{} + file_row_number AS {ORIGIN}", number_by_file(&first_rows)));
            branches.push(format!("SELECT {} FROM {}", columns.join(", "), self.read_parquet(alike)?));
        }
        Ok(branches.join(" UNION ALL "))
    }

    /// The files' columns come as `c0`, `c1` and so on.
    fn read_parquet(&mut self, alike: &[ShapedFile]) -> Result<String> {
        // `read_parquet` takes each path as a pattern.
        let literally = |path: &str| path.replace('[', "[[]").replace('*', "[*]").replace('?', "[?]");
        let paths: Vec<_> = alike.iter().map(|input| literally(&input.file.stored.path)).collect();
        let paths = self.variable(paths.join("\u{1}").into())?;
        let mut options = String::from("hive_partitioning := false");
        if let Some(key) = &alike[0].file.stored.key {
            options += &format!(", encryption_config := {}", self.encryption(key)?);
        }
        let names: Vec<_> = alike[0].shape.columns.iter().map(projection::name_in_file).collect();
        Ok(format!("read_parquet(string_split({paths}, chr(1)), {options}) file({})", names.join(", ")))
    }
}

fn table_columns(alike: &[ShapedFile], selected: Selected) -> Result<Vec<String>> {
    let mut columns = Vec::new();
    for column in selected.by_id {
        columns.push(format!("{} AS {}", value(alike, column, selected.purpose)?, name_of(column.id)));
    }
    for column in selected.by_name {
        columns.push(format!("{} AS {}", value(alike, column, Purpose::Read)?, sql::identifier(&column.name)));
    }
    Ok(columns)
}

fn value(alike: &[ShapedFile], column: &Column, purpose: Purpose) -> Result<String> {
    let shape = &alike[0].shape;
    let Some(key) = shape.key_in_path(column.id) else { return projection::column(shape, column, purpose) };
    let mut texts = Vec::with_capacity(alike.len());
    for input in alike {
        texts.push(projection::text_in_path(&input.file.stored.path, key, &column.kind)?);
    }
    projection::cast(&format!("[{}][file_index::BIGINT + 1]", texts.join(", ")), column, purpose)
}

fn row_id(alike: &[ShapedFile]) -> Result<String> {
    if let Some(node) = alike[0].shape.find(FieldId::ROW_ID) {
        return Ok(format!("{}::BIGINT", projection::name_in_file(node)));
    }
    let first_ids = alike.iter().map(|input| first_id(input.file)).collect::<Result<Vec<_>>>()?;
    Ok(format!("{} + file_row_number", number_by_file(&first_ids)))
}

fn snapshot(alike: &[ShapedFile]) -> String {
    match alike[0].shape.find(FieldId::SNAPSHOT_ID) {
        Some(node) => format!("{}::BIGINT", projection::name_in_file(node)),
        None => number_by_file(&alike.iter().map(|input| input.file.begin.0).collect::<Vec<_>>()),
    }
}

/// SQL for the number of the file that a row is from. As one text, a long list is parsed far faster.
fn number_by_file(numbers: &[i64]) -> String {
    format!("('{numbers:?}'::BIGINT[])[file_index::BIGINT + 1]")
}
