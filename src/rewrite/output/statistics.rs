//! The catalog's statistics of one leaf column, from those of its chunks.

use parquet::geospatial::bounding_box::BoundingBox;
use parquet::geospatial::statistics::GeospatialStatistics;
use serde_json::json;

use super::bound_text::bound_text;
use super::writer::WrittenColumn;
use crate::model::{ColumnType, FieldId, Statistics};
use crate::parquet::Bounds;

pub fn of_leaf(field: FieldId, kind: &ColumnType, column: &WrittenColumn) -> Statistics {
    let summary = &column.summary;
    let mut statistics = Statistics {
        field,
        bytes: column.bytes,
        values: summary.nulls.map(|nulls| summary.entries - nulls),
        nulls: summary.nulls,
        extra: summary.geometry.as_deref().map(of_geometry),
        ..Statistics::default()
    };
    if let Bounds::Known { min, max, exact } = &summary.bounds
        && let (Some(min), Some(max)) = (bound_text(kind, min), bound_text(kind, max))
    {
        statistics.min = Some(min);
        statistics.max = Some(max);
        statistics.exact = *exact;
    }
    if matches!(kind, ColumnType::Float32 | ColumnType::Float64) {
        statistics.has_nan = Some(summary.has_nan);
    }
    statistics
}

fn of_geometry(statistics: &GeospatialStatistics) -> String {
    let types: Vec<_> = statistics.geospatial_types().into_iter().flatten().filter_map(geometry_name).collect();
    let bounds = statistics.bounding_box();
    let bbox = json!({
        "xmin": bounds.map(BoundingBox::get_xmin), "xmax": bounds.map(BoundingBox::get_xmax),
        "ymin": bounds.map(BoundingBox::get_ymin), "ymax": bounds.map(BoundingBox::get_ymax),
        "zmin": bounds.and_then(BoundingBox::get_zmin), "zmax": bounds.and_then(BoundingBox::get_zmax),
        "mmin": bounds.and_then(BoundingBox::get_mmin), "mmax": bounds.and_then(BoundingBox::get_mmax),
    });
    json!({ "bbox": bbox, "types": types }).to_string()
}

/// The thousands of a code tell the dimensions, and the rest the kind.
fn geometry_name(code: &i32) -> Option<String> {
    const KINDS: [&str; 7] =
        ["point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon", "geometrycollection"];
    const DIMENSIONS: [&str; 4] = ["", "_z", "_m", "_zm"];
    let kind = KINDS.get(usize::try_from(code % 1000 - 1).ok()?)?;
    let dimensions = DIMENSIONS.get(usize::try_from(code / 1000).ok()?)?;
    Some(format!("{kind}{dimensions}"))
}
