//! Reads one file, to tell whether it is sound and what it holds.

use super::columns::{Form, Node, Shape, is_internal, types};
use super::input::{Files, Reader, check_against_catalog, deletes, shape_of};
use super::output::{WrittenColumn, statistics};
use crate::model::{Column, ColumnType, DataFile, Definition, FieldId, Result, Statistics, StoredFile, Task};
use crate::parquet::{Leaf, Order};

pub struct Inspection {
    pub footer_size: u64,
    /// After a deep inspection: the true counts and bounds of each leaf field whose type is known, in that type as
    /// the file stores it.
    pub statistics: Vec<Statistics>,
}

/// Fails where a task would fail on this input or on its delete files.
pub fn check_file(files: &Files, task: &Task, file: &DataFile) -> Result<()> {
    let reader = check_against_catalog(Reader::open(files, &file.stored)?, task, file)?;
    shape_of(&reader, task, file)?;
    deletes::read(files, file)?;
    for leaf in 0..reader.schema().num_columns() {
        summarize(&reader, leaf, Order::None)?;
    }
    Ok(())
}

/// Each field that a file's footer holds, nested and internal ones too, with the type that a leaf is stored as.
pub fn fields_held(
    files: &Files,
    definition: &Definition,
    file: &DataFile,
) -> Result<Vec<(FieldId, Option<ColumnType>)>> {
    let reader = Reader::glance(files, &file.stored)?;
    let shape = Shape::of_file(reader.schema(), file, definition, &definition.columns)?;
    let mut fields = Vec::new();
    let mut nodes: Vec<&Node> = shape.columns.iter().collect();
    while let Some(node) = nodes.pop() {
        if let Some(field) = node.field {
            fields.push((field, shape.leaf_of(node).and_then(types::stored_type)));
        }
        nodes.extend(node.children());
    }
    fields.sort_by_key(|(field, _)| *field);
    Ok(fields)
}

/// Checks a Parquet file's size, footer and count of rows.
pub fn inspect_stored(files: &Files, file: &StoredFile, rows: u64) -> Result<Inspection> {
    let reader = Reader::glance(files, file)?.expect_rows(rows)?;
    Ok(Inspection { footer_size: reader.footer_size, statistics: Vec::new() })
}

/// As `inspect_stored`. A deep inspection also decodes every page, and reads the file's deletes.
pub fn inspect(files: &Files, definition: &Definition, file: &DataFile, deep: bool) -> Result<Inspection> {
    if !deep {
        return inspect_stored(files, &file.stored, file.rows);
    }
    let reader = Reader::open(files, &file.stored)?.expect_rows(file.rows)?;
    let shape = Shape::of_file(reader.schema(), file, definition, &definition.columns)?;
    let mut field_of_leaf = vec![None; reader.schema().num_columns()];
    for column in &definition.columns {
        note_leaves(column, shape.find(column.id), &mut field_of_leaf);
    }
    let mut inspection = Inspection { footer_size: reader.footer_size, statistics: Vec::new() };
    for (leaf, field) in field_of_leaf.into_iter().enumerate() {
        let kind = types::stored_type(&reader.schema().column(leaf));
        let column = summarize(&reader, leaf, kind.as_ref().map_or(Order::None, types::order))?;
        if let (Some(field), Some(kind)) = (field, kind) {
            inspection.statistics.push(statistics::of_leaf(field, &kind, &column));
        }
    }
    deletes::read(files, file)?;
    for delete_file in file.deletes.files.iter().filter(|delete_file| !delete_file.is_vector) {
        Reader::open(files, &delete_file.stored)?.check_checksums()?;
    }
    Ok(inspection)
}

fn note_leaves(column: &Column, node: Option<&Node>, field_of_leaf: &mut [Option<FieldId>]) {
    let Some(node) = node.map(|node| node.read_as(column)) else { return };
    if matches!(node.form, Form::Leaf) && !is_internal(column.id) {
        field_of_leaf[node.leaf] = Some(column.id);
    }
    for (position, child) in column.children.iter().enumerate() {
        note_leaves(child, node.child(position, child.id), field_of_leaf);
    }
}

/// Decodes all of one leaf column.
fn summarize(reader: &Reader, leaf: usize, order: Order) -> Result<WrittenColumn> {
    let stored = Leaf { order, ..Leaf::of(&reader.schema().column(leaf)) };
    let mut column = WrittenColumn::default();
    for row_group in 0..reader.metadata.num_row_groups() {
        column.summary.add(order, &reader.true_summary(row_group, leaf, stored)?);
        column.bytes += reader.metadata.row_group(row_group).column(leaf).compressed_size().max(0) as u64;
    }
    Ok(column)
}
