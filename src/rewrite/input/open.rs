//! Opens the inputs of a task, and binds each to the output's layout.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use parquet::schema::types::SchemaDescPtr;
use roaring::RoaringTreemap;

use super::deleted_rows::DeletedRows;
use super::deletes;
use super::reader::{Files, Reader};
use super::schema_check::check_schema;
use crate::model::{Column, DataFile, Error, FieldId, Result, Task};
use crate::parquet::{Leaf, Order, Summary};
use crate::rewrite::columns::{Binding, Defaults, FileLayout, Shape, bind};

/// Inputs of one schema mostly follow each other, so few bindings need to be remembered.
const REMEMBERED_BINDINGS: usize = 16;

/// An input that is ready to be read.
pub struct Input<'a> {
    pub file: &'a DataFile,
    pub reader: Reader<'a>,
    pub binding: Arc<Binding>,
    /// The positions of the deleted rows that no output gets.
    pub dropped: RoaringTreemap,
    /// The deleted rows that stay, since a retained snapshot sees them.
    pub deleted: DeletedRows,
}

/// What an input's footer showed that the catalog did not. The task must begin again in another way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SchemaMismatch {
    /// It has a row id column, and the output's layout has none.
    HasRowIds,
    /// Its values must be cast, or filled in.
    NeedsEngine,
}

/// Why an attempt at a task ended early.
#[derive(Debug)]
pub enum AttemptError {
    Failed(Error),
    SchemaMismatch(SchemaMismatch),
}

impl From<Error> for AttemptError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Checks inputs and binds them, with a memory of the schemas that it has met.
pub struct Opener<'a> {
    pub files: &'a Files,
    task: &'a Task,
    /// The columns that are to be read, and their layout.
    columns: &'a [Column],
    layout: &'a FileLayout,
    defaults: &'a Defaults,
    /// The latest first.
    bindings: Mutex<VecDeque<KnownBinding>>,
}

/// The binding of all files with this schema and this name mapping.
struct KnownBinding {
    schema: SchemaDescPtr,
    mapping: Option<i64>,
    binding: Arc<Binding>,
}

impl<'a> Opener<'a> {
    pub fn new(
        files: &'a Files,
        task: &'a Task,
        columns: &'a [Column],
        layout: &'a FileLayout,
        defaults: &'a Defaults,
    ) -> Self {
        Self { files, task, columns, layout, defaults, bindings: Mutex::default() }
    }

    pub fn bind(&self, file: &'a DataFile, reader: Reader<'a>) -> Result<Input<'a>, AttemptError> {
        let reader = check_against_catalog(reader, self.task, file)?;
        if self.layout.position(FieldId::ROW_ID).is_none() && reader.internal_column(file, FieldId::ROW_ID).is_some() {
            return Err(AttemptError::SchemaMismatch(SchemaMismatch::HasRowIds));
        }
        let binding = self.binding(file, &reader)?;
        let mut deleted = deletes::read(self.files, file)?;
        let dropped = deleted.take_before(self.task.history.drop_before(file));
        Ok(Input { file, reader, binding, dropped, deleted })
    }

    fn binding(&self, file: &DataFile, reader: &Reader) -> Result<Arc<Binding>, AttemptError> {
        let schema = reader.schema();
        let mut bindings = self.bindings.lock();
        let is_same = |known: &&KnownBinding| Arc::ptr_eq(&known.schema, &schema) && known.mapping == file.mapping;
        if let Some(known) = bindings.iter().find(is_same) {
            return Ok(Arc::clone(&known.binding));
        }
        let shape = shape_of(reader, self.task, file)?;
        let Some(binding) = bind(&shape, self.columns, self.layout, self.defaults) else {
            return Err(AttemptError::SchemaMismatch(SchemaMismatch::NeedsEngine));
        };
        let binding = Arc::new(binding);
        bindings.push_front(KnownBinding { schema, mapping: file.mapping, binding: Arc::clone(&binding) });
        bindings.truncate(REMEMBERED_BINDINGS);
        Ok(binding)
    }
}

/// A file's shape, if the task can take the file without losing a field.
pub fn shape_of(reader: &Reader, task: &Task, file: &DataFile) -> Result<Shape> {
    let shape = Shape::of_file(reader.schema(), file, &task.definition, &task.columns)?;
    check_schema(&shape, task, file)?;
    Ok(shape)
}

/// Refuses a file that disagrees with its catalog row, since readers of a merge's output would see other rows.
pub fn check_against_catalog<'a>(reader: Reader<'a>, task: &Task, file: &DataFile) -> Result<Reader<'a>> {
    let reader = reader.expect_rows(file.rows)?;
    if !task.history.dates_rows() {
        return Ok(reader);
    }
    let Some(column) = reader.internal_column(file, FieldId::SNAPSHOT_ID) else { return Ok(reader) };
    let leaf = Leaf { order: Order::Signed, ..Leaf::of(&reader.schema().column(column)) };
    // Among expired snapshots, nobody can tell when a row appeared.
    let earliest = match file.hole {
        Some(hole) => hole.first.0,
        None if file.begin < task.history.drop_before(file) => i64::MIN,
        None => file.begin.0,
    };
    for group in reader.metadata.row_groups() {
        let range = Summary::read(leaf, group.column(column)).range();
        if range.is_some_and(|(min, max)| min < earliest || max > file.last.0) {
            let cause = "its snapshot column disagrees with the catalog, so only rewrite_data_files can take it";
            return Err(Error::file(&file.stored.path, cause));
        }
    }
    Ok(reader)
}
