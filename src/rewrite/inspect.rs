//! Reads one file, to tell whether it is sound and what it holds.

use parquet::basic::{ConvertedType, Type as Physical};
use roaring::RoaringTreemap;

use super::columns::{Form, Node, Shape, is_internal, types};
use super::input::{Files, Reader, check_against_catalog, deletes, shape_of};
use super::output::{WrittenColumn, statistics};
use crate::model::{Column, ColumnType, DataFile, Definition, FieldId, Result, Statistics, StoredFile, Task};
use crate::parquet::{Bounds, Leaf, Order, Summary, puffin};

/// What reading a file has shown.
#[derive(Default)]
pub struct Inspection {
    pub footer_size: u64,
    /// After a deep inspection, one for each leaf field.
    pub statistics: Vec<TrueStatistics>,
    /// Of a data file. A row that its deletes name twice counts once.
    pub deleted_rows: u64,
}

/// The counts and bounds of a leaf field's values, in the type that the file stores.
///
/// Once a FLOAT column is a DOUBLE, a writer may spell a bound as either type, and neither is a fault. Read as doubles
/// the two differ. For any other type both fields are equal.
#[derive(Clone, Debug, PartialEq)]
pub struct TrueStatistics {
    /// The catalog's bounds must cover these.
    pub inner: Statistics,
    /// These are right under either type.
    pub outer: Statistics,
}

/// The row groups of a file that are damaged.
#[derive(Default)]
pub struct UnreadableRows {
    pub positions: RoaringTreemap,
    /// What the footer says of them, for each leaf field.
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
    let reader = Reader::open_footer(files, &file.stored)?;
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
    let reader = Reader::open_footer(files, file)?.expect_rows(rows)?;
    Ok(Inspection { footer_size: reader.footer_size, ..Inspection::default() })
}

/// As `inspect_stored`, and it reads the file's deletes. A deep inspection also decodes every page.
pub fn inspect(files: &Files, definition: &Definition, file: &DataFile, deep: bool) -> Result<Inspection> {
    let open = if deep { Reader::open } else { Reader::open_footer };
    let reader = open(files, &file.stored)?.expect_rows(file.rows)?;
    let mut inspection = Inspection { footer_size: reader.footer_size, ..Inspection::default() };
    if deep {
        for (leaf, field) in field_of_each_leaf(&reader, definition, file)?.into_iter().enumerate() {
            let (kind, column) = true_column(&reader, leaf)?;
            inspection.statistics.extend(field.map(|field| true_statistics(field, &kind, &column)));
        }
        for delete_file in file.deletes.files.iter().filter(|delete_file| !delete_file.is_vector) {
            Reader::open(files, &delete_file.stored)?.check_checksums()?;
        }
    }
    inspection.deleted_rows = deletes::read_listed(files, file)?.count();
    Ok(inspection)
}

/// The file with its true sizes, and the count of its rows or deletes.
pub fn measure(files: &Files, file: &StoredFile, is_vector: bool) -> Result<(StoredFile, u64)> {
    let found = StoredFile { size: files.storage.size(&file.path)?, ..file.clone() };
    if is_vector {
        let bytes = files.storage.read(&found, 0..found.size)?;
        let vectors = puffin::read(&bytes).map_err(|error| error.in_file(&file.path))?;
        let deleted = vectors.into_iter().fold(RoaringTreemap::new(), |all, vector| all | vector.positions);
        return Ok((found, deleted.len()));
    }
    let reader = Reader::open_footer(files, &found)?;
    let rows = reader.rows();
    Ok((StoredFile { footer_size: reader.footer_size, ..found.clone() }, rows))
}

/// It fails if the footer is damaged, or if storage does not answer.
pub fn unreadable_rows(files: &Files, definition: &Definition, file: &DataFile) -> Result<UnreadableRows> {
    let reader = Reader::open(files, &file.stored)?.expect_rows(file.rows)?;
    let schema = reader.schema();
    let mut unreadable = UnreadableRows::default();
    let mut damaged_groups = Vec::new();
    for (row_group, rows) in reader.row_groups().into_iter().enumerate() {
        let check = |(leaf, column)| reader.true_summary(row_group, leaf, Leaf::of(column)).map(drop);
        match schema.columns().iter().map(|column| &**column).enumerate().try_for_each(check) {
            Err(error) if error.is_damage() => {
                unreadable.positions.insert_range(rows);
                damaged_groups.push(reader.metadata.row_group(row_group));
            }
            checked => checked?,
        }
    }
    for (leaf, field) in field_of_each_leaf(&reader, definition, file)?.into_iter().enumerate() {
        let (Some(field), Some(kind)) = (field, types::stored_type(&schema.column(leaf))) else { continue };
        let stored = Leaf { order: types::order(&kind), ..Leaf::of(&schema.column(leaf)) };
        let mut column = WrittenColumn::default();
        for group in &damaged_groups {
            column.summary.add(stored.order, &Summary::read(stored, group.column(leaf)));
        }
        unreadable.statistics.push(statistics::of_leaf(field, &kind, &column));
    }
    Ok(unreadable)
}

/// A leaf's counts and its exact bounds, with the type that the bounds are spelled in. A type that we do not know has
/// no bounds.
fn true_column(reader: &Reader, leaf: usize) -> Result<(ColumnType, WrittenColumn)> {
    let stored = reader.schema().column(leaf);
    let usual = types::stored_type(&stored);
    let mut column = summarize(reader, leaf, usual.as_ref().map_or(Order::None, types::order))?;
    let is_exact = column.summary.is_exact();
    let bounds = &mut column.summary.bounds;
    let physical = stored.physical_type();
    let kind = match (usual, physical, stored.converted_type()) {
        // A summary cuts long text short, and other writers do not.
        (Some(kind @ (ColumnType::Varchar | ColumnType::Json)), ..) if !is_exact => {
            *bounds = extremes(reader, leaf, <[u8]>::to_vec, |text| text)?;
            kind
        }
        (Some(kind), ..) => kind,
        (None, _, ConvertedType::DECIMAL) => {
            let is_little_endian = matches!(physical, Physical::INT32 | Physical::INT64);
            let unscaled = |value: &[u8]| integer(value, is_little_endian);
            *bounds = extremes(reader, leaf, unscaled, |unscaled| unscaled.to_be_bytes().into())?;
            ColumnType::Decimal { width: 38, scale: stored.type_scale().try_into().unwrap_or(0) }
        }
        (None, Physical::INT64, ConvertedType::TIMESTAMP_MILLIS) => {
            let micros = |value: &[u8]| (integer(value, true) as i64).saturating_mul(1000);
            *bounds = extremes(reader, leaf, micros, |micros| micros.to_le_bytes().into())?;
            ColumnType::TimestampTz
        }
        (None, ..) => ColumnType::Null,
    };
    Ok((kind, column))
}

/// The least and the greatest of a leaf's values by `key`, each as `encode` spells its key.
fn extremes<K: Ord + Clone>(
    reader: &Reader,
    leaf: usize,
    key: impl Fn(&[u8]) -> K,
    encode: impl Fn(K) -> Vec<u8>,
) -> Result<Bounds> {
    let mut of_row_groups = Vec::new();
    for row_group in 0..reader.metadata.num_row_groups() {
        let decoded = reader.decode(row_group, leaf, Leaf::of(&reader.schema().column(leaf)))?;
        of_row_groups.extend(decoded.all_values().map(&key).min());
        of_row_groups.extend(decoded.all_values().map(&key).max());
    }
    Ok(match (of_row_groups.iter().min(), of_row_groups.iter().max()) {
        (Some(min), Some(max)) => Bounds::Known { min: encode(min.clone()), max: encode(max.clone()), exact: true },
        _ => Bounds::Empty,
    })
}

/// In two's complement, of any length.
fn integer(bytes: &[u8], is_little_endian: bool) -> i128 {
    let highest = if is_little_endian { bytes.last() } else { bytes.first() };
    let sign = if highest.is_some_and(|byte| byte & 0x80 != 0) { -1 } else { 0 };
    let shift_in = |number: i128, byte: &u8| number << 8 | i128::from(*byte);
    if is_little_endian { bytes.iter().rfold(sign, shift_in) } else { bytes.iter().fold(sign, shift_in) }
}

fn true_statistics(field: FieldId, kind: &ColumnType, column: &WrittenColumn) -> TrueStatistics {
    let found = statistics::of_leaf(field, kind, column);
    if *kind != ColumnType::Float32 {
        return TrueStatistics { inner: found.clone(), outer: found };
    }
    let spell = |bound: &Option<String>, choose: fn(f64, f64) -> f64| {
        let bound = bound.as_ref()?;
        Some(format!("{:?}", choose(bound.parse().ok()?, bound.parse::<f32>().ok()?.into())))
    };
    TrueStatistics {
        inner: Statistics { min: spell(&found.min, f64::max), max: spell(&found.max, f64::min), ..found.clone() },
        outer: Statistics { min: spell(&found.min, f64::min), max: spell(&found.max, f64::max), ..found },
    }
}

/// `None` for a leaf that is no field of the table today.
fn field_of_each_leaf(reader: &Reader, definition: &Definition, file: &DataFile) -> Result<Vec<Option<FieldId>>> {
    let shape = Shape::of_file(reader.schema(), file, definition, &definition.columns)?;
    let mut field_of_leaf = vec![None; reader.schema().num_columns()];
    for column in &definition.columns {
        note_leaves(column, shape.find(column.id), &mut field_of_leaf);
    }
    Ok(field_of_leaf)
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
