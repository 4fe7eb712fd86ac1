//! The engine as one task uses it, and the shapes of the files that it is to read.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::host::{Connection, Row, Value};
use crate::model::parallel;
use crate::model::quota::Cores;
use crate::model::{DataFile, Error, Result, Task};
use crate::rewrite::columns::Shape;
use crate::rewrite::input::{Files, Reader, check_against_catalog, shape_of};
use crate::rewrite::limits::Limits;

/// Files of one schema mostly follow each other, so only the latest shapes are searched.
const SEARCHED_SHAPES: usize = 64;

/// DuckDB's query engine, as one task uses it.
#[derive(Clone, Copy)]
pub struct Engine<'a> {
    pub files: &'a Files,
    pub cores: &'a Cores,
    pub limits: Limits,
    pub task: &'a Task,
}

/// A file whose footer has been read.
#[derive(Clone)]
pub struct ShapedFile<'a> {
    pub file: &'a DataFile,
    pub shape: Arc<Shape>,
}

impl Engine<'_> {
    /// A connection on which keys come out the same whoever calls.
    pub(super) fn connect(&self) -> Result<Connection> {
        let connection = self.files.storage.connect()?;
        let settings =
            [("enable_progress_bar", false.into()), ("TimeZone", "UTC".into()), ("Calendar", "gregorian".into())];
        for (name, value) in settings {
            // Only ICU has the last two. A locked configuration refuses all, which can change no more than an order.
            if connection.setting(name)? != Value::Null {
                let _ = connection.set(name, &value);
            }
        }
        Ok(connection)
    }

    /// Runs a statement that reads these inputs, and visits its rows.
    pub(super) fn run(
        &self,
        connection: &Connection,
        sql: &str,
        inputs: &[ShapedFile],
        visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let _core = self.cores.take();
        let result = connection.interruptible(&self.files.cancel, || connection.for_each(sql, &[], visit));
        result.map_err(|error| blame(error, inputs))
    }

    /// Reads the footers. Files with one schema and one mapping share their shape.
    pub(super) fn shapes<'f>(&self, files: &'f [DataFile]) -> Result<Vec<ShapedFile<'f>>> {
        let known = Mutex::new(Vec::<(Option<i64>, Arc<Shape>)>::new());
        let shape_of_file = |file: &DataFile| {
            let reader = check_against_catalog(Reader::open_footer(self.files, &file.stored)?, self.task, file)?;
            let mut known = known.lock();
            for (mapping, shape) in known.iter().rev().take(SEARCHED_SHAPES) {
                if *mapping == file.mapping && Arc::ptr_eq(&shape.schema, &reader.schema()) {
                    return Ok(Arc::clone(shape));
                }
            }
            let shape = Arc::new(shape_of(&reader, self.task, file)?);
            known.push((file.mapping, Arc::clone(&shape)));
            Ok(shape)
        };
        let shapes = parallel::collect(self.limits.readers(&self.task.table().folder), files, shape_of_file)?;
        Ok(files.iter().zip(shapes).map(|(file, shape)| ShapedFile { file, shape }).collect())
    }
}

/// DuckDB's message may quote the stack, and does not always name the file.
fn blame(error: Error, inputs: &[ShapedFile]) -> Error {
    let Error::Database(message) = error else { return error };
    let cause = message.split_once("\n\nStack Trace").map_or(message.as_str(), |(cause, _)| cause);
    match inputs {
        [] => Error::Database(cause.into()),
        [only] => Error::file(&only.file.stored.path, cause),
        [first, rest @ ..] => {
            Error::Database(format!("reading '{}' and {} more files: {cause}", first.file.stored.path, rest.len()))
        }
    }
}
