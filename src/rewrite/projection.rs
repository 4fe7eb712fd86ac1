//! SQL that reads files as DuckLake reads them: by field, cast to the table's types, with defaults filled in.

use percent_encoding::percent_decode_str;

use super::shape::{Form, Node, Shape};
use super::types;
use crate::model::{Column, ColumnType, Error, FieldId, LONGEST_HOURS, Partition, Result, Unit, sql};

/// How a column is to come out.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// As a reader sees it.
    Read,
    /// For writing. These 128-bit fields are doubles in every input, and stay so.
    Write(&'a [FieldId]),
}

/// The value of a key in a path such as `…/region=eu/…`, as DuckLake finds and decodes it: the outermost counts.
pub fn value_in_path(path: &str, key: &str, kind: &ColumnType) -> Result<Option<String>> {
    let pairs = path.rsplit(['/', '\\']).skip(1).filter_map(|folder| folder.split_once('='));
    let found = pairs.filter(|(name, value)| *name == key && !value.contains(['=', '?', '\n'])).last();
    let value = found.ok_or_else(|| Error::file(path, format!("its path lacks the partition key '{key}'")))?.1;
    let is_null = value == Partition::NULL_IN_PATH
        || value.eq_ignore_ascii_case("null")
        || (value.is_empty() && *kind != ColumnType::Varchar);
    Ok((!is_null).then(|| percent_decode_str(value).decode_utf8_lossy().into()))
}

/// A column of a file whose own columns are named `c0`, `c1` and so on.
pub fn column(shape: &Shape, column: &Column, purpose: Purpose) -> Result<String> {
    field(column, shape.find(column.id).map(|(position, node)| (format!("c{position}"), node)), purpose)
}

/// Text, or NULL, as a value of the column.
pub fn from_text(text: &str, column: &Column, purpose: Purpose) -> Result<String> {
    let value =
        format!("CAST(CAST({text} AS {}) AS {})", type_name(column, Purpose::Read)?, type_name(column, purpose)?);
    // A default, a path or a cast can give values that DuckDB would write as others.
    let (lossy, what) = match (&column.kind, purpose) {
        (ColumnType::TimeTz, Purpose::Write(_)) => (
            format!("date_part('timezone', {value}) <> 0 OR date_part('hour', {value}) = 24"),
            "a time's offset, nor 24:00",
        ),
        (ColumnType::Interval, Purpose::Write(_)) => (
            format!("date_part('microseconds', {value}) % 1000 <> 0 OR date_part('hour', {value}) > {LONGEST_HOURS}"),
            "an interval of parts of a millisecond, or of so many hours",
        ),
        _ => return Ok(value),
    };
    let refusal = sql::text(&format!("column '{}' would change, as Parquet cannot hold {what}", column.name));
    Ok(format!("CASE WHEN {lossy} THEN error({refusal}) ELSE {value} END"))
}

/// DuckLake reads one without an offset in UTC, whatever the session's zone. A widened column has such.
fn default(column: &Column) -> String {
    let Some(text) = &column.default else { return "NULL".into() };
    let utc = match text.split_once(':') {
        _ if column.kind != ColumnType::TimestampTz || text.contains("infinity") => "",
        Some((_, rest)) if rest.contains(['+', '-']) => "",
        Some(_) => "+00",
        None => " 00:00:00+00",
    };
    sql::text(&format!("{text}{utc}"))
}

fn field(column: &Column, source: Option<(String, &Node)>, purpose: Purpose) -> Result<String> {
    let Some((value, node)) = source else {
        return from_text(&default(column), column, purpose);
    };
    let item = format!("v{}", column.id);
    let child = |position: usize, of: &dyn Fn(usize) -> String| {
        let child = &column.children[position];
        field(child, node.child(position, child.id).map(|(found, node)| (of(found), node)), purpose)
    };
    Ok(match (&column.kind, &node.form, column.children.len()) {
        (ColumnType::Struct, Form::Struct(_), count) => {
            let of = |found: usize| format!("struct_extract_at({value}, {})", found + 1);
            let named = |position: usize| {
                Ok(format!("{} := {}", sql::identifier(&column.children[position].name), child(position, &of)?))
            };
            let fields = (0..count).map(named).collect::<Result<Vec<_>>>()?.join(", ");
            format!("CASE WHEN {value} IS NOT NULL THEN struct_pack({fields}) END")
        }
        (ColumnType::List, Form::List(_), 1) => {
            format!("list_transform({value}, lambda {item}: {})", child(0, &|_| item.clone())?)
        }
        (ColumnType::Map, Form::Map(_), 2) => {
            let of = |found: usize| format!("struct_extract_at({item}, {})", found + 1);
            let entry = format!("struct_pack(key := {}, value := {})", child(0, &of)?, child(1, &of)?);
            format!("map_from_entries(list_transform(map_entries({value}), lambda {item}: {entry}))")
        }
        // A cast would drop its coordinate system.
        (ColumnType::Geometry, ..) => value,
        // It hides the statistics, which DuckDB fails to combine where files are shredded differently.
        (ColumnType::Variant, Form::Variant, _) => format!("TRY({value})"),
        _ => from_text(&value, column, purpose)?,
    })
}

/// Whether every shape that has this field stores it as a double.
pub fn doubles(shapes: &[&Shape], columns: &[Column]) -> Vec<FieldId> {
    fn visit(column: &Column, nodes: &[(&Shape, Option<&Node>)], found: &mut Vec<FieldId>) {
        let is_double = |(shape, node): &(&Shape, Option<&Node>)| match node {
            Some(node) => {
                shape.schema.columns().get(node.leaf).and_then(|leaf| types::stored_type(leaf))
                    == Some(ColumnType::Float64)
            }
            None => column.default.is_none() && shape.in_path.iter().all(|field| field.0 != column.id),
        };
        found.extend(nodes.iter().all(is_double).then_some(column.id));
        for (position, child) in column.children.iter().enumerate() {
            let below: Vec<_> = nodes
                .iter()
                .map(|&(shape, node)| {
                    (shape, node.and_then(|node| node.child(position, child.id)).map(|found| found.1))
                })
                .collect();
            visit(child, &below, found);
        }
    }
    let mut found = Vec::new();
    for column in columns {
        visit(
            column,
            &shapes.iter().map(|&shape| (shape, shape.find(column.id).map(|found| found.1))).collect::<Vec<_>>(),
            &mut found,
        );
    }
    found
}

fn type_name(column: &Column, purpose: Purpose) -> Result<String> {
    let children = column.children.iter().map(|child| type_name(child, purpose)).collect::<Result<Vec<_>>>()?;
    let refused =
        |cause: &str| Err(Error::Lake(format!("column '{}' must be cast or sorted, but {cause}", column.name)));
    Ok(match (&column.kind, purpose) {
        (ColumnType::Integer { bits: 128, .. }, Purpose::Write(doubles)) => {
            if doubles.contains(&column.id) { "DOUBLE" } else { "DECIMAL(38, 0)" }.into()
        }
        // Its attempt is an internal error, which would close the whole database.
        (ColumnType::Time(Unit::Nanos), Purpose::Write(_)) => return refused("DuckDB cannot write TIME_NS to Parquet"),
        (ColumnType::Unknown(_), _) => return refused("its type is unknown to this release"),
        (ColumnType::Struct, _) => {
            let fields = column
                .children
                .iter()
                .zip(children)
                .map(|(child, kind)| format!("{} {kind}", sql::identifier(&child.name)));
            format!("STRUCT({})", fields.collect::<Vec<_>>().join(", "))
        }
        (ColumnType::List, _) => children.concat() + "[]",
        (ColumnType::Map, _) => format!("MAP({})", children.join(", ")),
        // DuckDB's INT8 has eight bytes, and DuckLake's has eight bits.
        (ColumnType::Integer { bits: 8, signed: true }, _) => "TINYINT".into(),
        (ColumnType::Float32, _) => "FLOAT".into(),
        (ColumnType::Float64, _) => "DOUBLE".into(),
        (kind, _) => kind.name(),
    })
}
