//! The schema of an output, and how its pages are written.

use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{GroupTypeBuilder, SchemaDescPtr, SchemaDescriptor, Type, TypePtr};

use super::shape::{Form, Node, Shape};
use super::types;
use crate::model::{Column, ColumnType, Error, FieldId, Result, Table};
use crate::parquet::{Codec, Codecs, Leaf};

pub const ROW_ID_NAME: &str = "_ducklake_internal_row_id";
pub const SNAPSHOT_ID_NAME: &str = "_ducklake_internal_snapshot_id";

/// The table's `parquet_*` options.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub codec: Codec,
    pub level: Option<i32>,
    /// `None` where the table leaves it open.
    pub version: Option<i32>,
    pub row_group_rows: u64,
    pub row_group_bytes: Option<u64>,
}

impl Options {
    pub fn of(table: &Table) -> Result<Self> {
        let unknown = |name| Error::Lake(format!("table {table} has the unknown parquet_compression '{name}'"));
        let codec =
            table.options.get("parquet_compression").map(|name| Codec::named(name).ok_or_else(|| unknown(name)));
        Ok(Self {
            codec: codec.transpose()?.unwrap_or_default(),
            level: table.number("parquet_compression_level"),
            version: table.options.get("parquet_version").map(|version| if version.ends_with('2') { 2 } else { 1 }),
            row_group_rows: table.row_group_rows(),
            row_group_bytes: table.number("parquet_row_group_size_bytes"),
        })
    }

    pub fn codecs(&self) -> Codecs {
        Codecs::new(self.codec, self.level.unwrap_or(zstd::DEFAULT_COMPRESSION_LEVEL))
    }
}

/// One leaf column of an output.
#[derive(Clone, Debug)]
pub struct Target {
    pub leaf: Leaf,
    /// The table's field. A variant has several leaves.
    pub field: FieldId,
    pub kind: ColumnType,
}

#[derive(Debug)]
pub struct Layout {
    pub schema: SchemaDescPtr,
    pub targets: Vec<Target>,
    pub options: Options,
}

pub fn internal_column(id: FieldId, name: &str, kind: ColumnType) -> Column {
    Column { id, name: name.into(), kind, default: None, children: Vec::new() }
}

impl Layout {
    /// Where a type can be stored in several ways, the way is that of `example`, which is the first input.
    pub fn new(columns: &[Column], example: Option<&Shape>, options: Options) -> Result<Self> {
        let mut builder = Builder { example, fields: Vec::new() };
        let field = |column: &Column| {
            let node = example.and_then(|shape| shape.find(column.id)).map(|found| found.1);
            // DuckLake's change feed finds the internal columns by name, and all others by id.
            let is_internal = [FieldId::ROW_ID, FieldId::SNAPSHOT_ID].contains(&column.id);
            let clashes = !is_internal && [ROW_ID_NAME, SNAPSHOT_ID_NAME].contains(&&*column.name.to_lowercase());
            let name = if clashes { format!("{}_{}", column.name, column.id) } else { column.name.clone() };
            builder.field(column, &name, Repetition::OPTIONAL, node)
        };
        let root =
            Type::group_type_builder("duckdb_schema").with_fields(columns.iter().map(field).collect::<Result<_>>()?);
        let schema = Arc::new(SchemaDescriptor::new(built(root.build())?));
        let target = |(column, (field, kind)): (&Arc<_>, (FieldId, ColumnType))| {
            let ordered_as = if kind == ColumnType::Variant { types::stored_type(column) } else { Some(kind.clone()) };
            let order = ordered_as.map_or(crate::parquet::Order::None, |kind| types::order(&kind));
            // Row ids count up, so as deltas they take next to nothing. Only an explicit version 1 forbids that.
            let modern = options.version.map_or(field == FieldId::ROW_ID, |version| version == 2);
            Target { leaf: Leaf { order, modern, ..Leaf::of(column) }, field, kind }
        };
        let targets = schema.columns().iter().zip(builder.fields).map(target).collect();
        Ok(Self { schema, targets, options })
    }

    /// The number of an internal column's leaf.
    pub fn position(&self, field: FieldId) -> Option<usize> {
        self.targets.iter().rposition(|target| target.field == field)
    }
}

fn built(field: Result<Type, ParquetError>) -> Result<TypePtr> {
    field.map(Arc::new).map_err(|error| Error::Internal(format!("a schema cannot be built: {error}")))
}

fn count_leaves(field: &Type) -> usize {
    if field.is_primitive() { 1 } else { field.get_fields().iter().map(|child| count_leaves(child)).sum() }
}

struct Builder<'a> {
    example: Option<&'a Shape>,
    /// For each leaf so far.
    fields: Vec<(FieldId, ColumnType)>,
}

impl Builder<'_> {
    fn field(&mut self, column: &Column, name: &str, repetition: Repetition, node: Option<&Node>) -> Result<TypePtr> {
        let id = Some(column.id.0 as i32);
        let group = |logical, fields| Type::group_type_builder(name).with_logical_type(logical).with_fields(fields);
        let repeated = |name, fields| {
            built(Type::group_type_builder(name).with_repetition(Repetition::REPEATED).with_fields(fields).build())
        };
        let mut child = |position: usize, name: Option<&str>, repetition| {
            let child = column
                .children
                .get(position)
                .ok_or_else(|| Error::Lake(format!("column '{}' lacks a child", column.name)))?;
            let node = node.and_then(|node| node.child(position, child.id)).map(|found| found.1);
            self.field(child, name.unwrap_or(&child.name), repetition, node)
        };
        let group: GroupTypeBuilder = match column.kind {
            ColumnType::Struct => group(
                None,
                (0..column.children.len()).map(|n| child(n, None, Repetition::OPTIONAL)).collect::<Result<_>>()?,
            ),
            ColumnType::List => group(
                Some(LogicalType::List),
                vec![repeated("list", vec![child(0, Some("element"), Repetition::OPTIONAL)?])?],
            ),
            ColumnType::Map => {
                let pair =
                    vec![child(0, Some("key"), Repetition::REQUIRED)?, child(1, Some("value"), Repetition::OPTIONAL)?];
                group(Some(LogicalType::Map), vec![repeated("key_value", pair)?])
            }
            ColumnType::Variant => {
                let blob = |name, repetition| {
                    built(Type::primitive_type_builder(name, Physical::BYTE_ARRAY).with_repetition(repetition).build())
                };
                let parts = match node {
                    Some(Node { form: Form::Variant, source, .. }) => source.get_fields().to_vec(),
                    _ => vec![blob("metadata", Repetition::REQUIRED)?, blob("value", Repetition::OPTIONAL)?],
                };
                let leaves = parts.iter().map(|part| count_leaves(part)).sum();
                self.fields.extend(std::iter::repeat_n((column.id, ColumnType::Variant), leaves));
                group(Some(LogicalType::variant(Some(1))), parts)
            }
            _ => return built(self.leaf(column, name, node)?.with_repetition(repetition).with_id(id).build()),
        };
        built(group.with_repetition(repetition).with_id(id).build())
    }

    fn leaf<'n>(
        &mut self,
        column: &Column,
        name: &'n str,
        node: Option<&Node>,
    ) -> Result<parquet::schema::types::PrimitiveTypeBuilder<'n>> {
        let example = self.example.zip(node).and_then(|(shape, node)| shape.schema.columns().get(node.leaf));
        let stored = example.and_then(|example| types::stored_type(example));
        let kind = match column.kind {
            ColumnType::Integer { bits: 128, .. } if stored == Some(types::EXACT_INT128) => &types::EXACT_INT128,
            _ => &column.kind,
        };
        let unknown =
            || Error::Lake(format!("column '{}' has a type that this release cannot write: {kind:?}", column.name));
        let mut leaf = types::leaf(name, kind).ok_or_else(unknown)?;
        if (kind, stored) == (&ColumnType::Geometry, Some(ColumnType::Geometry)) {
            leaf = leaf.with_logical_type(example.and_then(|example| example.logical_type_ref().cloned()));
        }
        self.fields.push((column.id, column.kind.clone()));
        Ok(leaf)
    }
}
