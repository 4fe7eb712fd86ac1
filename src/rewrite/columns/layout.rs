//! The schema of an output.

use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{ColumnDescriptor, SchemaDescPtr, SchemaDescriptor, Type, TypePtr};

use super::settings::WriteSettings;
use super::shape::{Form, Node, Shape};
use super::types;
use crate::model::{Column, ColumnType, Error, FieldId, Result, Task};
use crate::parquet::{Leaf, Order};

pub const ROW_ID_NAME: &str = "_ducklake_internal_row_id";
pub const SNAPSHOT_ID_NAME: &str = "_ducklake_internal_snapshot_id";

/// One leaf column of an output.
#[derive(Clone, Debug)]
pub struct Target {
    pub leaf: Leaf,
    /// The table's field. A variant has several leaves.
    pub field: FieldId,
    pub kind: ColumnType,
}

/// An output's Parquet schema, and how each of its leaves is written.
#[derive(Debug)]
pub struct FileLayout {
    pub schema: SchemaDescPtr,
    pub targets: Vec<Target>,
    pub settings: WriteSettings,
}

pub fn internal_column(id: FieldId, name: &str, kind: ColumnType) -> Column {
    Column { id, name: name.into(), kind, default: None, children: Vec::new() }
}

/// Whether the field is one of DuckLake's or our hidden columns.
pub fn is_internal(field: FieldId) -> bool {
    field == FieldId::ROW_ID || field == FieldId::SNAPSHOT_ID
}

/// Whether one of these columns, or a field nested in one, is of such a type.
pub fn any_field(columns: &[Column], is_such: fn(&ColumnType) -> bool) -> bool {
    columns.iter().any(|column| is_such(&column.kind) || any_field(&column.children, is_such))
}

/// The task's columns, and then the internal ones.
pub fn output_columns(task: &Task, with_row_ids: bool) -> Vec<Column> {
    let mut columns = task.columns.to_vec();
    if with_row_ids {
        columns.push(internal_column(FieldId::ROW_ID, ROW_ID_NAME, ColumnType::BIGINT));
    }
    if task.history.dates_rows() {
        columns.push(internal_column(FieldId::SNAPSHOT_ID, SNAPSHOT_ID_NAME, ColumnType::BIGINT));
    }
    columns
}

impl FileLayout {
    /// Where a type can be stored in several ways, the way is that of `example`, which is the first input.
    pub fn new(columns: &[Column], example: Option<&Shape>, settings: WriteSettings) -> Result<Self> {
        let mut builder = SchemaBuilder { example, leaves: Vec::new() };
        let mut fields = Vec::with_capacity(columns.len());
        for column in columns {
            let node = example.and_then(|shape| shape.find(column.id));
            fields.push(builder.field(column, &stored_name(column), Repetition::OPTIONAL, node)?);
        }
        let root = built(Type::group_type_builder("duckdb_schema").with_fields(fields).build())?;
        let schema = Arc::new(SchemaDescriptor::new(root));
        let mut targets = Vec::with_capacity(schema.num_columns());
        for (stored, column) in schema.columns().iter().zip(builder.leaves) {
            targets.push(target(stored, column, settings));
        }
        Ok(Self { schema, targets, settings })
    }

    /// The number of a flat column's leaf.
    pub fn position(&self, field: FieldId) -> Option<usize> {
        self.targets.iter().rposition(|target| target.field == field)
    }
}

/// DuckLake's change feed finds the internal columns by name, and all others by id. So a user's column that has an
/// internal column's name is stored under another.
fn stored_name(column: &Column) -> String {
    let has_internal_name = [ROW_ID_NAME, SNAPSHOT_ID_NAME].iter().any(|name| column.name.eq_ignore_ascii_case(name));
    if has_internal_name && !is_internal(column.id) {
        return format!("{}_{}", column.name, column.id);
    }
    column.name.clone()
}

fn target(stored: &ColumnDescriptor, column: &Column, settings: WriteSettings) -> Target {
    let order = match &column.kind {
        ColumnType::Variant => types::stored_type(stored).map_or(Order::None, |kind| types::order(&kind)),
        kind => types::order(kind),
    };
    let modern = match settings.version {
        Some(version) => version == 2,
        // Row ids count up, so as deltas they take next to nothing.
        None => column.id == FieldId::ROW_ID,
    };
    Target { leaf: Leaf { order, modern, ..Leaf::of(stored) }, field: column.id, kind: column.kind.clone() }
}

fn built(field: Result<Type, ParquetError>) -> Result<TypePtr> {
    field.map(Arc::new).map_err(|error| Error::Internal(format!("a schema cannot be built: {error}")))
}

fn repeated_group(name: &str, fields: Vec<TypePtr>) -> Result<TypePtr> {
    built(Type::group_type_builder(name).with_repetition(Repetition::REPEATED).with_fields(fields).build())
}

fn blob(name: &str, repetition: Repetition) -> Result<TypePtr> {
    built(Type::primitive_type_builder(name, Physical::BYTE_ARRAY).with_repetition(repetition).build())
}

fn count_leaves(field: &TypePtr) -> usize {
    if field.is_primitive() { 1 } else { field.get_fields().iter().map(count_leaves).sum() }
}

struct SchemaBuilder<'a> {
    example: Option<&'a Shape>,
    /// The field of each leaf so far.
    leaves: Vec<&'a Column>,
}

impl<'a> SchemaBuilder<'a> {
    /// `node` is the field as the example has it.
    fn field(
        &mut self,
        column: &'a Column,
        name: &str,
        repetition: Repetition,
        node: Option<&Node>,
    ) -> Result<TypePtr> {
        let mut fields = Vec::new();
        let annotation = match column.kind {
            ColumnType::Struct => {
                for (position, child) in column.children.iter().enumerate() {
                    fields.push(self.child(column, position, &child.name, Repetition::OPTIONAL, node)?);
                }
                None
            }
            ColumnType::List => {
                let element = self.child(column, 0, "element", Repetition::OPTIONAL, node)?;
                fields.push(repeated_group("list", vec![element])?);
                Some(LogicalType::List)
            }
            ColumnType::Map => {
                let key = self.child(column, 0, "key", Repetition::REQUIRED, node)?;
                let value = self.child(column, 1, "value", Repetition::OPTIONAL, node)?;
                fields.push(repeated_group("key_value", vec![key, value])?);
                Some(LogicalType::Map)
            }
            ColumnType::Variant => {
                fields = self.variant_parts(column, node)?;
                Some(LogicalType::variant(Some(1)))
            }
            _ => return self.leaf(column, name, repetition, node),
        };
        let group = Type::group_type_builder(name).with_logical_type(annotation).with_fields(fields);
        built(group.with_repetition(repetition).with_id(Some(column.id.0 as i32)).build())
    }

    fn child(
        &mut self,
        parent: &'a Column,
        position: usize,
        name: &str,
        repetition: Repetition,
        parent_node: Option<&Node>,
    ) -> Result<TypePtr> {
        let Some(child) = parent.children.get(position) else {
            return Err(Error::Lake(format!("column '{}' lacks a child", parent.name)));
        };
        let node = parent_node.and_then(|node| node.child(position, child.id));
        self.field(child, name, repetition, node)
    }

    /// A variant is shredded as the example's is.
    fn variant_parts(&mut self, column: &'a Column, node: Option<&Node>) -> Result<Vec<TypePtr>> {
        let parts = match node {
            Some(Node { form: Form::Variant, source, .. }) => source.get_fields().to_vec(),
            _ => vec![blob("metadata", Repetition::REQUIRED)?, blob("value", Repetition::OPTIONAL)?],
        };
        let leaves = parts.iter().map(count_leaves).sum();
        self.leaves.extend(std::iter::repeat_n(column, leaves));
        Ok(parts)
    }

    fn leaf(&mut self, column: &'a Column, name: &str, repetition: Repetition, node: Option<&Node>) -> Result<TypePtr> {
        let example = self.example.zip(node).and_then(|(shape, node)| shape.leaf_of(node));
        let example_type = example.and_then(types::stored_type);
        let kind = match column.kind {
            ColumnType::Integer { bits: 128, .. } if example_type == Some(types::EXACT_INT128) => &types::EXACT_INT128,
            _ => &column.kind,
        };
        let Some(mut leaf) = types::leaf(name, kind) else {
            let name = &column.name;
            return Err(Error::Lake(format!("column '{name}' has a type that this release cannot write: {kind:?}")));
        };
        if *kind == ColumnType::Geometry && example_type == Some(ColumnType::Geometry) {
            // It names the coordinate system.
            leaf = leaf.with_logical_type(example.and_then(|example| example.logical_type_ref().cloned()));
        }
        self.leaves.push(column);
        built(leaf.with_repetition(repetition).with_id(Some(column.id.0 as i32)).build())
    }
}
