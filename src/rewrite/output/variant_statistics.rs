//! The catalog's statistics of a variant: a row for each fully shredded field, and one for the variant itself.

use std::ops::Range;

use serde_json::json;

use super::statistics::of_leaf;
use super::writer::WrittenColumn;
use crate::model::{ColumnType, Statistics, sql};
use crate::parquet::Bounds;
use crate::rewrite::columns::{FileLayout, types};

/// A variant's leaves in a written file.
pub struct Variant<'a> {
    pub layout: &'a FileLayout,
    pub columns: &'a [WrittenColumn],
    pub leaves: Range<usize>,
}

impl Variant<'_> {
    pub fn statistics(&self) -> Vec<Statistics> {
        let field = self.layout.targets[self.leaves.start].field;
        let mut rows: Vec<_> = self.leaves.clone().filter_map(|leaf| self.of_shredded(leaf)).collect();
        let described: Vec<_> = rows.iter().filter_map(describe_shredded).collect();
        // Its metadata is NULL just where the variant is.
        let metadata = self.find(&["metadata"]).unwrap_or(self.leaves.start);
        rows.push(Statistics {
            bytes: self.columns[self.leaves.clone()].iter().map(|column| column.bytes).sum(),
            extra: if described.is_empty() { None } else { Some(json!(described).to_string()) },
            ..of_leaf(field, &ColumnType::Variant, &self.columns[metadata])
        });
        rows
    }

    /// The names from the variant down to one of its leaves.
    fn path(&self, leaf: usize) -> Vec<&str> {
        let whole_path = |leaf: usize| self.layout.schema.columns()[leaf].path().parts();
        // The first leaf lies directly below the variant.
        let depth = whole_path(self.leaves.start).len() - 1;
        whole_path(leaf)[depth..].iter().map(String::as_str).collect()
    }

    fn find(&self, path: &[&str]) -> Option<usize> {
        self.leaves.clone().find(|&leaf| self.path(leaf) == path)
    }

    /// `None` unless the leaf is a `typed_value` that holds all of its field's values.
    fn of_shredded(&self, leaf: usize) -> Option<Statistics> {
        let path = self.path(leaf);
        let groups = path.strip_suffix(&["typed_value"])?;
        let untyped = self.find(&[groups, &["value"]].concat())?;
        let has_untyped_values = match &self.columns[untyped].summary.bounds {
            Bounds::Empty => false,
            // A zero byte is a variant's own NULL.
            Bounds::Known { min, max, .. } => *min != [0] || *max != [0],
            Bounds::Unknown => true,
        };
        if has_untyped_values {
            return None;
        }
        let kind = types::stored_type(&self.layout.schema.column(leaf))?;
        let shredded = Some((field_name(groups)?, kind.name()));
        Some(Statistics { shredded, ..of_leaf(self.layout.targets[leaf].field, &kind, &self.columns[leaf]) })
    }
}

/// DuckLake's name for a field, from the groups between the variant and the field's `typed_value`.
fn field_name(mut groups: &[&str]) -> Option<String> {
    let mut steps = Vec::new();
    loop {
        groups = match groups {
            [] if steps.is_empty() => return Some("root".into()),
            [] => return Some(steps.join(".")),
            [_typed_value, "list", "element", rest @ ..] => {
                steps.push("element".into());
                rest
            }
            [_typed_value, name, rest @ ..] => {
                steps.push(sql::identifier(name));
                rest
            }
            [_] => return None,
        };
    }
}

fn describe_shredded(row: &Statistics) -> Option<serde_json::Value> {
    let (path, kind) = row.shredded.as_ref()?;
    let mut described = json!({
        "field_name": path,
        "shredded_type": kind,
        "null_count": row.nulls,
        "min": row.min,
        "max": row.max,
        "num_values": row.values.zip(row.nulls).map(|(values, nulls)| values + nulls),
        "contains_nan": row.has_nan,
        "column_size_bytes": row.bytes,
        "any_valid": row.values != Some(0),
    });
    described.as_object_mut()?.retain(|_, value| !value.is_null());
    Some(described)
}
