//! What every way of rewriting must know and check about an input.

use super::reader::Reader;
use super::shape::Shape;
use crate::model::{DataFile, Error, FieldId, Kind, Result, Task};
use crate::parquet::{Leaf, Order, Summary};

pub fn shape(reader: &Reader, task: &Task, file: &DataFile) -> Result<Shape> {
    let lost = || Error::file(&file.stored.path, "the catalog lacks its name mapping");
    let mapping = file.mapping.map(|id| task.definition.mappings.get(&id).ok_or_else(lost)).transpose()?;
    Shape::new(reader.schema(), mapping.map(Vec::as_slice), &task.columns).map_err(|error| reader.blame(error))
}

/// Refuses a file that disagrees with its catalog row, since readers of a merge's output would see other rows.
pub fn checked<'a>(reader: Reader<'a>, task: &Task, file: &DataFile) -> Result<Reader<'a>> {
    let reader = reader.expect_rows(file.rows)?;
    if let Some(column) = reader.column_with_id(FieldId::SNAPSHOT_ID).filter(|_| task.kind() == Kind::Minor) {
        let leaf = Leaf { order: Order::Signed, ..Leaf::of(&reader.schema().column(column)) };
        let ranges =
            reader.metadata.row_groups().iter().filter_map(|group| Summary::read(leaf, group.column(column)).range());
        // Before the oldest retained snapshot, nobody can tell when a row appeared.
        let earliest = if file.begin < task.history.drop_before() { i64::MIN } else { file.begin.0 };
        if ranges.into_iter().any(|(min, max)| min < earliest || max > file.last.0) {
            let cause = "its snapshot column disagrees with the catalog, so only rewrite_data_files can take it";
            return Err(Error::file(&file.stored.path, cause));
        }
    }
    Ok(reader)
}
