//! Derives a column's bounds in a table from those in its files.

use serde_json::Value as Json;

use crate::catalog::{ColumnBounds, ColumnEvidence};
use crate::host::Connection;
use crate::model::{ColumnType, Result};
use crate::upkeep::order::Ranks;

const AXES: [&str; 4] = ["x", "y", "z", "m"];

/// The table's bounds as its files alone would make them. `None` where a file does not tell its own: bounds that
/// leave out a value would make filters lose rows.
pub fn narrowed(connection: &Connection, column: &ColumnEvidence, now: &ColumnBounds) -> Result<Option<ColumnBounds>> {
    match column.kind {
        // No write sets its bounds again, and earlier snapshots do without.
        _ if column.is_dropped => Ok(Some(ColumnBounds { has_nan: now.has_nan, ..ColumnBounds::default() })),
        // DuckLake takes a variant without bounds as one of which nothing is known.
        ColumnType::Variant => Ok(Some(ColumnBounds { extra: None, ..now.clone() })),
        ColumnType::Geometry => Ok(narrowed_box(column, now)),
        _ if now.min.is_none() && now.max.is_none() => Ok(Some(now.clone())),
        // It does not use the bounds of a column that has held a NaN.
        _ if now.has_nan == Some(true) => Ok(Some(ColumnBounds { min: None, max: None, ..now.clone() })),
        _ => narrowed_range(connection, column, now),
    }
}

fn narrowed_range(
    connection: &Connection,
    column: &ColumnEvidence,
    now: &ColumnBounds,
) -> Result<Option<ColumnBounds>> {
    let mut values: Vec<&str> = Vec::new();
    for file in &column.files {
        match &file.bounds {
            Some(ColumnBounds { min: Some(min), max: Some(max), .. }) => values.extend([min.as_str(), max.as_str()]),
            Some(_) if file.values == Some(0) => {}
            None if file.predates_column => values.extend(column.default.as_deref()),
            _ => return Ok(None),
        }
    }
    let ranks = Ranks::of(connection, &column.kind, values.iter().copied())?;
    if values.iter().any(|value| ranks.get(value).is_none()) {
        return Ok(None);
    }
    let (min, max) = ranks.extremes(values.into_iter());
    Ok(Some(ColumnBounds { min, max, ..now.clone() }))
}

fn narrowed_box(column: &ColumnEvidence, now: &ColumnBounds) -> Option<ColumnBounds> {
    let Some(text) = &now.extra else { return Some(now.clone()) };
    let mut boxes = Vec::new();
    for file in &column.files {
        match file.bounds.as_ref().and_then(|bounds| bounds.extra.as_deref()) {
            Some(extra) => boxes.push(serde_json::from_str::<Json>(extra).ok()?.get("bbox")?.clone()),
            None if file.values == Some(0) || (file.predates_column && column.default.is_none()) => {}
            None => return None,
        }
    }
    let before: Json = serde_json::from_str(text).ok()?;
    let mut after = before.clone();
    let sides = after.get_mut("bbox")?.as_object_mut()?;
    for axis in AXES {
        let least = format!("{axis}min");
        let greatest = format!("{axis}max");
        let min = boxes.iter().filter_map(|sides| sides[&least].as_f64()).reduce(f64::min);
        let max = boxes.iter().filter_map(|sides| sides[&greatest].as_f64()).reduce(f64::max);
        sides.insert(least, min.into());
        sides.insert(greatest, max.into());
    }
    if after == before {
        return Some(now.clone());
    }
    Some(ColumnBounds { extra: Some(after.to_string()), ..now.clone() })
}
