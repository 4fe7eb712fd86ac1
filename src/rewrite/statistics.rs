//! The catalog's statistics of an output, from those of its chunks.

use parquet::geospatial::statistics::GeospatialStatistics;
use serde_json::json;

use super::bound_text::bound_text;
use super::layout::{Layout, Target};
use super::types;
use crate::model::{ColumnType, FieldId, Statistics, sql};
use crate::parquet::{Bounds, Summary};

/// One row for every leaf field, and one for each fully shredded field of a variant.
pub fn of(layout: &Layout, columns: &[(Summary, u64)]) -> Vec<Statistics> {
    let (mut rows, mut first) = (Vec::new(), 0);
    for targets in layout.targets.chunk_by(|a, b| a.field == b.field) {
        let (Target { field, kind, .. }, leaves) = (&targets[0], first..first + targets.len());
        match kind {
            _ if [FieldId::ROW_ID, FieldId::SNAPSHOT_ID].contains(field) => {}
            ColumnType::Variant => rows.extend(of_variant(layout, columns, leaves)),
            _ => rows.push(of_leaf(*field, kind, &columns[first])),
        }
        first += targets.len();
    }
    rows
}

fn of_leaf(field: FieldId, kind: &ColumnType, (summary, bytes): &(Summary, u64)) -> Statistics {
    let (min, max) = match &summary.bounds {
        Bounds::Known { min, max, .. } => bound_text(kind, min).zip(bound_text(kind, max)).unzip(),
        _ => (None, None),
    };
    Statistics {
        field,
        shredded: None,
        bytes: *bytes,
        values: summary.nulls.map(|nulls| summary.entries - nulls),
        nulls: summary.nulls,
        min,
        max,
        exact: false,
        has_nan: matches!(kind, ColumnType::Float32 | ColumnType::Float64).then_some(summary.has_nan),
        extra: summary.geometry.as_deref().map(of_geometry),
    }
}

fn of_geometry(statistics: &GeospatialStatistics) -> String {
    const KINDS: [&str; 7] =
        ["point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon", "geometrycollection"];
    let name = |&code: &i32| {
        let (dimensions, kind) = (usize::try_from(code / 1000).ok()?, usize::try_from(code % 1000 - 1).ok()?);
        Some([*KINDS.get(kind)?, ["", "_z", "_m", "_zm"].get(dimensions)?].concat())
    };
    let types: Vec<_> = statistics.geospatial_types().into_iter().flatten().filter_map(name).collect();
    let b = statistics.bounding_box();
    let bbox = json!({
        "xmin": b.map(|b| b.get_xmin()), "xmax": b.map(|b| b.get_xmax()),
        "ymin": b.map(|b| b.get_ymin()), "ymax": b.map(|b| b.get_ymax()),
        "zmin": b.and_then(|b| b.get_zmin()), "zmax": b.and_then(|b| b.get_zmax()),
        "mmin": b.and_then(|b| b.get_mmin()), "mmax": b.and_then(|b| b.get_mmax()),
    });
    json!({ "bbox": bbox, "types": types }).to_string()
}

fn of_variant(layout: &Layout, columns: &[(Summary, u64)], leaves: std::ops::Range<usize>) -> Vec<Statistics> {
    let (field, path) =
        (layout.targets[leaves.start].field, |leaf: usize| layout.schema.columns()[leaf].path().parts());
    let depth = path(leaves.start).len() - 1;
    let shredded = |leaf: usize| {
        let (last, parent) = path(leaf).split_last()?;
        let untyped = leaves
            .clone()
            .find(|&other| path(other).split_last().is_some_and(|(name, of)| name == "value" && of == parent))?;
        // A zero byte is a variant's own NULL.
        let only_nulls = match &columns[untyped].0.bounds {
            Bounds::Known { min, max, .. } => *min == [0] && *max == [0],
            bounds => *bounds == Bounds::Empty,
        };
        let kind = types::stored_type(&layout.schema.column(leaf)).filter(|_| last == "typed_value" && only_nulls)?;
        let name = (variant_path(&parent[depth..])?, kind.name());
        Some(Statistics { shredded: Some(name), ..of_leaf(field, &kind, &columns[leaf]) })
    };
    let mut rows: Vec<_> = leaves.clone().filter_map(shredded).collect();
    let described: Vec<_> = rows.iter().filter_map(describe_shredded).collect();
    let metadata = leaves.clone().find(|&leaf| path(leaf)[depth] == "metadata").unwrap_or(leaves.start);
    rows.push(Statistics {
        bytes: columns[leaves].iter().map(|column| column.1).sum(),
        extra: (!described.is_empty()).then(|| json!(described).to_string()),
        ..of_leaf(field, &ColumnType::Variant, &columns[metadata])
    });
    rows
}

/// DuckLake's name for a field, from the groups between the variant and the field's `typed_value`.
fn variant_path(mut groups: &[String]) -> Option<String> {
    let mut steps = Vec::new();
    while let [_, name, rest @ ..] = groups {
        let is_list = name == "list" && rest.first().is_some_and(|next| next == "element");
        steps.push(if is_list { "element".into() } else { sql::identifier(name) });
        groups = &rest[usize::from(is_list)..];
    }
    groups.is_empty().then(|| if steps.is_empty() { "root".into() } else { steps.join(".") })
}

fn describe_shredded(row: &Statistics) -> Option<serde_json::Value> {
    let (path, kind) = row.shredded.as_ref()?;
    let mut described = json!({
        "field_name": path, "shredded_type": kind, "null_count": row.nulls, "min": row.min, "max": row.max,
        "num_values": row.values.zip(row.nulls).map(|(values, nulls)| values + nulls), "contains_nan": row.has_nan,
        "column_size_bytes": row.bytes, "any_valid": row.values != Some(0),
    });
    described.as_object_mut()?.retain(|_, value| !value.is_null());
    Some(described)
}
