//! A query over data files, for DuckDB's engine. Paths and keys reach it as variables, not as SQL text.

use std::sync::Arc;

use super::projection::{self, Purpose};
use super::reader::Reader;
use super::row_ids::without_ids;
use super::shape::Shape;
use super::{Context, input, parallel};
use crate::host::{Connection, Value};
use crate::model::{Column, DataFile, Error, FieldId, Key, Result, Table, Task, sql};

/// The most files or groups of like files in one statement.
pub const BRANCHES: usize = 64;

/// The names of the internal columns in a query. A row's origin is its position in all the files together.
pub const ROW_ID: &str = "__compactor_row_id";
pub const SNAPSHOT: &str = "__compactor_snapshot";
pub const ORIGIN: &str = "__compactor_origin";

pub fn name_of(column: &Column) -> String {
    format!("__compactor_{}", column.id)
}

#[derive(Clone)]
pub struct Shaped<'a> {
    pub file: &'a DataFile,
    pub shape: Arc<Shape>,
}

impl Shaped<'_> {
    /// Whether one `read_parquet` can take both.
    fn is_like(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shape, &other.shape) && self.file.stored.key.is_none() && other.file.stored.key.is_none()
    }
}

/// Reads the footers. Files with one schema and one mapping share their shape.
pub fn shapes<'a>(context: &Context, task: &Task, files: &'a [DataFile]) -> Result<Vec<Shaped<'a>>> {
    let known = parking_lot::Mutex::new(Vec::<(Option<i64>, Arc<Shape>)>::new());
    let shapes = parallel::collect(context.limits.readers(&task.definition.table.folder), files, |file| {
        let reader = input::checked(Reader::glance(context, &file.stored)?, task, file)?;
        let mut known = known.lock();
        if let Some(found) = known
            .iter()
            .rev()
            .take(64)
            .find(|known| known.0 == file.mapping && Arc::ptr_eq(&known.1.schema, &reader.schema()))
        {
            return Ok(Arc::clone(&found.1));
        }
        let shape = Arc::new(input::shape(&reader, task, file)?);
        known.push((file.mapping, Arc::clone(&shape)));
        Ok(shape)
    })?;
    Ok(files.iter().zip(shapes).map(|(file, shape)| Shaped { file, shape }).collect())
}

/// Cuts files into stretches that one statement each can read.
pub fn stretches<'s, 'a>(mut files: &'s [Shaped<'a>]) -> Vec<&'s [Shaped<'a>]> {
    let mut stretches = Vec::new();
    while !files.is_empty() {
        let length = files.chunk_by(Shaped::is_like).take(BRANCHES).map(<[_]>::len).sum();
        stretches.extend(files.split_off(..length));
    }
    stretches
}

pub struct Scan {
    pub connection: Connection,
    variables: usize,
}

impl Scan {
    pub fn new(connection: Connection) -> Self {
        // A locked configuration refuses it, and nothing depends on it.
        let _ = connection.set("enable_progress_bar", &false.into());
        Self { connection, variables: 0 }
    }

    /// On the lake's database, where casts and sort keys give what they would give the caller.
    pub fn of(context: &Context, table: &Table) -> Result<Self> {
        let scan = Self::new(context.storage.connect()?);
        for name in Table::SESSION_SETTINGS {
            if let Some(value) = table.options.get(name) {
                scan.connection.set(name, &value.as_str().into())?;
            }
        }
        Ok(scan)
    }

    /// SQL for a value.
    pub fn variable(&mut self, value: Value) -> Result<String> {
        self.variables += 1;
        self.connection.execute(&format!("SET VARIABLE v{} = $1", self.variables), &[value])?;
        Ok(format!("getvariable('v{}')", self.variables))
    }

    pub fn encryption(&mut self, key: &Key) -> Result<String> {
        Ok(format!("{{'footer_key_value': {}}}", self.variable(Value::Blob(key.0.to_vec()))?))
    }

    /// Selects `columns` under the names of `name_of`, the internal columns, and `named` under their own names.
    pub fn query(
        &mut self,
        files: &[Shaped],
        columns: &[Column],
        purpose: Purpose,
        named: &[Column],
    ) -> Result<String> {
        let (mut branches, mut origin) = (Vec::new(), 0);
        for alike in files.chunk_by(Shaped::is_like) {
            let shape = &alike[0].shape;
            let by_file = |values: Vec<String>| format!("[{}][file_index::BIGINT + 1]", values.join(", "));
            let numbers = |number: &mut dyn FnMut(&DataFile) -> Result<i64>| {
                let numbers = alike.iter().map(|input| number(input.file).map(|number| number.to_string()));
                Ok(format!(
                    "('[{}]'::BIGINT[])[file_index::BIGINT + 1]",
                    numbers.collect::<Result<Vec<_>>>()?.join(",")
                ))
            };
            let value = |column: &Column, purpose| match shape.in_path.iter().find(|field| field.0 == column.id) {
                None => projection::column(shape, column, purpose),
                Some((_, key)) => {
                    let texts =
                        alike.iter().map(|input| projection::value_in_path(&input.file.stored.path, key, &column.kind));
                    let texts = texts.map(|text| Ok(text?.as_deref().map_or("NULL::VARCHAR".into(), sql::text)));
                    projection::from_text(&by_file(texts.collect::<Result<_>>()?), column, purpose)
                }
            };
            let embedded = |field| shape.find(field).map(|(position, _)| Ok(format!("c{position}::BIGINT")));
            let counted = || {
                numbers(&mut |file| file.row_id_start.ok_or_else(|| without_ids(&file.stored.path)))
                    .map(|start: String| start + " + file_row_number")
            };
            let mut selected = Vec::new();
            for column in columns {
                selected.push(format!("{} AS {}", value(column, purpose)?, name_of(column)));
            }
            for column in named {
                selected.push(format!("{} AS {}", value(column, Purpose::Read)?, sql::identifier(&column.name)));
            }
            selected.push(format!("{} AS {ROW_ID}", embedded(FieldId::ROW_ID).unwrap_or_else(counted)?));
            selected.push(format!(
                "{} AS {SNAPSHOT}",
                embedded(FieldId::SNAPSHOT_ID).unwrap_or_else(|| numbers(&mut |file| Ok(file.begin.0)))?
            ));
            let starts = numbers(&mut |file| {
                Ok(std::mem::replace(&mut origin, 0)).inspect(|start| origin = start + file.rows as i64)
            })?;
            selected.push(format!("{starts} + file_row_number AS {ORIGIN}"));
            branches.push(format!("SELECT {} FROM {}", selected.join(", "), self.read_parquet(alike)?));
        }
        Ok(branches.join(" UNION ALL "))
    }

    fn read_parquet(&mut self, alike: &[Shaped]) -> Result<String> {
        // `read_parquet` takes each path as a pattern.
        let literally = |path: &str| path.replace('[', "[[]").replace('*', "[*]").replace('?', "[?]");
        let paths: Vec<_> = alike.iter().map(|input| literally(&input.file.stored.path)).collect();
        let paths = self.variable(paths.join("\u{1}").into())?;
        let key = alike[0].file.stored.key.as_ref().map(|key| self.encryption(key)).transpose()?;
        let key = key.map(|key| format!(", encryption_config := {key}")).unwrap_or_default();
        let names: Vec<_> = (0..alike[0].shape.columns.len()).map(|position| format!("c{position}")).collect();
        Ok(format!(
            "read_parquet(string_split({paths}, chr(1)), hive_partitioning := false{key}) file({})",
            names.join(", ")
        ))
    }
}

/// DuckDB's message may quote the statement or the stack, and does not always name the file.
pub fn blame(error: Error, inputs: &[Shaped]) -> Error {
    let Error::Database(message) = error else { return error };
    let ends = ["\n\nLINE ", "\n\nStack Trace"].iter().filter_map(|sign| message.find(sign));
    let cause = &message[..ends.min().unwrap_or(message.len())];
    match inputs {
        [only] => Error::file(&only.file.stored.path, cause),
        [first, rest @ ..] => {
            Error::Database(format!("reading '{}' and {} more files: {cause}", first.file.stored.path, rest.len()))
        }
        [] => Error::Database(cause.into()),
    }
}
