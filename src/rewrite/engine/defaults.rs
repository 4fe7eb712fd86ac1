//! Has DuckDB compute each default once. An input that lacks only such columns then needs no staging, so that files
//! of many schema versions cost no more than their rows.

use super::projection::{self, Purpose};
use super::scan::{self, Scan};
use super::session::ShapedFile;
use super::stage::Stager;
use crate::model::{Column, Result};
use crate::parquet::Leaf;
use crate::rewrite::columns::{Defaults, FileLayout, types};
use crate::rewrite::input::Reader;

/// The defaults of the flat columns that some of these inputs lack. `layout` has the task's columns.
pub fn compute_defaults(stager: &Stager, inputs: &[ShapedFile], layout: &FileLayout) -> Result<Defaults> {
    let is_lacking = |column: &Column| {
        inputs.iter().any(|input| input.shape.find(column.id).is_none() && input.shape.key_in_path(column.id).is_none())
    };
    let mut columns = Vec::new();
    let mut selected = Vec::new();
    for column in stager.engine.task.columns.iter() {
        if column.default.is_some() && column.children.is_empty() && is_lacking(column) {
            let value = projection::default(column, Purpose::Write { doubles: &[] })?;
            selected.push(format!("{value} AS {}", scan::name_of(column.id)));
            columns.push(column);
        }
    }
    let mut defaults = Defaults::default();
    if columns.is_empty() {
        return Ok(defaults);
    }
    let scan = Scan::new(stager.engine.connect()?);
    let one_row = stager.copy(&scan, &format!("SELECT {}", selected.join(", ")), "FIELD_IDS 'auto'", &[])?;
    let reader = Reader::open(stager.engine.files, &one_row)?;
    for (number, (column, stored)) in columns.into_iter().zip(reader.schema().columns()).enumerate() {
        if layout.position(column.id).is_some_and(|leaf| types::reads_as(stored, &layout.schema.column(leaf))) {
            let mut decoded = reader.decode(0, number, Leaf::of(stored))?;
            decoded.index_rows();
            defaults.insert(column.id, decoded.value_in(0).map(Vec::from));
        }
    }
    Ok(defaults)
}
