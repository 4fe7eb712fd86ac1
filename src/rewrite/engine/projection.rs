//! SQL that reads files as DuckLake reads them: by field, cast to the table's types, with defaults filled in.

use std::sync::Arc;

use parquet::basic::{LogicalType, TimeUnit};
use parquet::schema::types::{ColumnDescriptor, ColumnPath};
use percent_encoding::percent_decode_str;

use crate::model::{Column, ColumnType, Error, FieldId, LONGEST_HOURS, Partition, Result, Unit, sql, value_in_path};
use crate::rewrite::columns::{Form, Node, Shape, types};

/// How a column is to come out.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// As a reader sees it.
    Read,
    /// For writing. These 128-bit fields are doubles in every input, and stay so.
    Write { doubles: &'a [FieldId] },
}

/// A field as one file has it, and SQL for its value.
struct Found<'a> {
    node: &'a Node,
    sql: String,
}

/// The name that a query gives to a file's column.
pub fn name_in_file(column: &Node) -> String {
    format!("c{}", column.position)
}

/// SQL for the text of a key in a path such as `…/region=eu/…`, as DuckLake decodes it.
pub fn text_in_path(path: &str, key: &str, kind: &ColumnType) -> Result<String> {
    let Some(value) = value_in_path(path, key) else {
        return Err(Error::file(path, format!("its path lacks the partition key '{key}'")));
    };
    let is_text = *kind == ColumnType::Varchar;
    let spells_null = value.eq_ignore_ascii_case("null");
    if value == Partition::NULL_IN_PATH || (!is_text && (spells_null || value.is_empty())) {
        return Ok("NULL::VARCHAR".into());
    }
    let text = sql::text(&percent_decode_str(value).decode_utf8_lossy());
    if spells_null {
        // In a text column, DuckDB 1.5 reads the word as NULL, and DuckDB 2.0 as the word.
        return Ok(format!("CASE WHEN starts_with(system.main.version(), 'v1.') THEN NULL ELSE {text} END"));
    }
    Ok(text)
}

/// A top-level column of a file of this shape.
pub fn column(shape: &Shape, column: &Column, purpose: Purpose) -> Result<String> {
    field(column, shape.find(column.id).map(|node| Found { node, sql: name_in_file(node) }), purpose)
}

/// What a file without this field shows.
pub fn default(column: &Column, purpose: Purpose) -> Result<String> {
    let Some(text) = &column.default else { return cast("NULL", column, purpose) };
    // DuckLake reads a time without an offset in UTC, whatever the session's zone. A widened column has such.
    let utc = match text.split_once(':') {
        _ if !column.kind.has_zone() || text.contains("infinity") => "",
        Some((_, after_hour)) if after_hour.contains(['+', '-']) => "",
        Some(_) => "+00",
        None => " 00:00:00+00",
    };
    cast(&sql::text(&format!("{text}{utc}")), column, purpose)
}

/// Any value as one of the column.
pub fn cast(value: &str, column: &Column, purpose: Purpose) -> Result<String> {
    let read = format!("CAST({value} AS {})", type_name(column, Purpose::Read)?);
    if let Purpose::Read = purpose {
        return Ok(read);
    }
    let value = format!("CAST({read} AS {})", type_name(column, purpose)?);
    // A default, a path or a cast can give values that DuckDB would write as others.
    let Some((is_changed, what)) = changed_by_parquet(&value, &column.kind) else { return Ok(value) };
    let refusal = sql::text(&format!("column '{}' would change, as Parquet cannot hold {what}", column.name));
    Ok(format!("CASE WHEN {is_changed} THEN error({refusal}) ELSE {value} END"))
}

/// For a type of which DuckDB cannot write every value: a condition that holds for the others, and what they are.
pub fn changed_by_parquet(value: &str, kind: &ColumnType) -> Option<(String, &'static str)> {
    Some(match kind {
        ColumnType::TimeTz => (
            format!("date_part('timezone', {value}) <> 0 OR date_part('hour', {value}) = 24"),
            "a time's offset, nor 24:00",
        ),
        ColumnType::Interval => (
            format!(
                "date_part('microseconds', {value}) % 1000 <> 0 OR date_part('hour', {value}) > {LONGEST_HOURS} \
                 OR contains({value}::VARCHAR, '-')"
            ),
            "an interval of parts of a millisecond, or of so many hours, or a negative one",
        ),
        _ => return None,
    })
}

fn field(column: &Column, found: Option<Found>, purpose: Purpose) -> Result<String> {
    let Some(Found { node, sql: value }) = found else { return default(column, purpose) };
    let node = node.read_as(column);
    let item = format!("v{}", column.id);
    // SQL for one of the column's children, given SQL for its value in the file.
    let child = |position: usize, value_of: &dyn Fn(&Node) -> String| {
        let child = &column.children[position];
        field(child, node.child(position, child.id).map(|node| Found { node, sql: value_of(node) }), purpose)
    };
    let pack = |value_of: &dyn Fn(&Node) -> String| {
        let mut fields = Vec::new();
        for (position, Column { name, .. }) in column.children.iter().enumerate() {
            fields.push(format!("{} := {}", sql::identifier(name), child(position, value_of)?));
        }
        Ok::<_, Error>(format!("struct_pack({})", fields.join(", ")))
    };
    Ok(match (&column.kind, &node.form, column.children.len()) {
        (ColumnType::Struct, Form::Struct(_), _) => {
            format!("CASE WHEN {value} IS NOT NULL THEN {} END", pack(&|field| extract(&value, field))?)
        }
        (ColumnType::Struct, Form::LegacyStruct(_), _) => pack(&|_| value.clone())?,
        (ColumnType::List, Form::List(_), 1) => {
            format!("list_transform({value}, lambda {item}: {})", child(0, &|_| item.clone())?)
        }
        (ColumnType::Map, Form::Map(_), 2) => {
            let of_entry = |field: &Node| extract(&item, field);
            let entry = format!("struct_pack(key := {}, value := {})", child(0, &of_entry)?, child(1, &of_entry)?);
            format!("map_from_entries(list_transform(map_entries({value}), lambda {item}: {entry}))")
        }
        // DuckDB 1.5 has no such type, but reads such a column.
        (ColumnType::TimestampTzNanos, Form::Leaf, _) if matches!(purpose, Purpose::Read) && is_in_nanos(node) => value,
        // DuckDB 1.5 reads it as a TIME, and has no cast from that.
        (ColumnType::Time(Unit::Nanos), Form::Leaf, _) => cast(&format!("{value}::VARCHAR"), column, purpose)?,
        // A cast would drop its coordinate system.
        (ColumnType::Geometry, ..) => value,
        // It hides the statistics, which DuckDB fails to combine where files are shredded differently.
        (ColumnType::Variant, Form::Variant, _) => format!("TRY({value})"),
        // The plan goes by the catalog's statistics to leave such values uncast, and those may be missing.
        (kind, Form::Leaf, _) if matches!(purpose, Purpose::Write { .. }) && is_cast_by_zone(node, kind) => {
            let refusal = format!("column '{}' would change, as its cast depends on the time zone", column.name);
            let value_or_error = format!("if(isfinite({value}), error({}), {value})", sql::text(&refusal));
            cast(&value_or_error, column, purpose)?
        }
        _ => cast(&value, column, purpose)?,
    })
}

fn is_cast_by_zone(leaf: &Node, to: &ColumnType) -> bool {
    let column = ColumnDescriptor::new(Arc::clone(&leaf.source), 0, 0, ColumnPath::new(Vec::new()));
    types::stored_type(&column).is_some_and(|stored| stored.casts_by_zone_to(to))
}

fn is_in_nanos(leaf: &Node) -> bool {
    leaf.source.get_basic_info().logical_type_ref() == Some(&LogicalType::timestamp(true, TimeUnit::NANOS))
}

fn extract(parent: &str, field: &Node) -> String {
    format!("struct_extract_at({parent}, {})", field.position + 1)
}

/// The 128-bit fields that none of these shapes holds otherwise than as doubles.
pub fn doubles(shapes: &[&Shape], columns: &[Column]) -> Vec<FieldId> {
    let mut found = Vec::new();
    for column in columns {
        let nodes: Vec<_> = shapes.iter().map(|shape| shape.find(column.id)).collect();
        find_doubles(column, shapes, &nodes, &mut found);
    }
    found
}

/// `nodes` has the field as each of the shapes has it.
fn find_doubles(column: &Column, shapes: &[&Shape], nodes: &[Option<&Node>], found: &mut Vec<FieldId>) {
    let is_double = |(shape, node): (&&Shape, &Option<&Node>)| match node {
        Some(node) => shape.leaf_of(node).and_then(types::stored_type) == Some(ColumnType::Float64),
        None => column.default.is_none() && shape.key_in_path(column.id).is_none(),
    };
    if matches!(column.kind, ColumnType::Integer { bits: 128, .. }) && shapes.iter().zip(nodes).all(is_double) {
        found.push(column.id);
    }
    for (position, child) in column.children.iter().enumerate() {
        let below: Vec<_> = nodes.iter().map(|node| node.and_then(|node| node.child(position, child.id))).collect();
        find_doubles(child, shapes, &below, found);
    }
}

fn type_name(column: &Column, purpose: Purpose) -> Result<String> {
    let children = column.children.iter().map(|child| type_name(child, purpose)).collect::<Result<Vec<_>>>()?;
    let refused =
        |cause: &str| Err(Error::Lake(format!("column '{}' must be cast or sorted, but {cause}", column.name)));
    Ok(match (&column.kind, purpose) {
        (ColumnType::Integer { bits: 128, .. }, Purpose::Write { doubles }) if doubles.contains(&column.id) => {
            "DOUBLE".into()
        }
        (ColumnType::Integer { bits: 128, .. }, Purpose::Write { .. }) => "DECIMAL(38, 0)".into(),
        // Its attempt is an internal error, which would close the whole database.
        (ColumnType::Time(Unit::Nanos), Purpose::Write { .. }) => {
            return refused("DuckDB cannot write TIME_NS to Parquet");
        }
        (ColumnType::Unknown(_), _) => return refused("its type is unknown to this release"),
        (ColumnType::Struct, _) => {
            let mut fields = Vec::new();
            for (child, kind) in column.children.iter().zip(children) {
                fields.push(format!("{} {kind}", sql::identifier(&child.name)));
            }
            format!("STRUCT({})", fields.join(", "))
        }
        (ColumnType::List, _) => children.concat() + "[]",
        (ColumnType::Map, _) => format!("MAP({})", children.join(", ")),
        (ColumnType::Null, _) => "INTEGER".into(),
        // DuckDB's INT8 has eight bytes, and DuckLake's has eight bits.
        (ColumnType::Integer { bits: 8, signed: true }, _) => "TINYINT".into(),
        (ColumnType::Float32, _) => "FLOAT".into(),
        (ColumnType::Float64, _) => "DOUBLE".into(),
        (kind, _) => kind.name(),
    })
}
