//! Turns the catalog's bounds on a partition's files into numbers that a policy can measure with.

use std::cmp::Ordering;

use super::bound::Bound;
use super::keys::{KeyColumn, Keys};
use crate::catalog::{FileBounds, Listing};
use crate::model::{DataFile, FieldId, KeyRange};

/// A gap between two neighbouring bounds counts as at least the median gap divided by this, and as at most the median
/// times this for each gap that there is. Otherwise one far or infinite value would leave no precision for the others.
const WIDEST_RATIO: f64 = 1000.0;

/// The ranges of a partition's files on one key.
pub struct RangesOnKey {
    /// `None` for an expression.
    pub field: Option<FieldId>,
    /// One for each file.
    pub ranges: Vec<KeyRange>,
}

impl RangesOnKey {
    /// Whether the files may hold more than one value between them.
    fn varies(&self) -> bool {
        self.ranges.iter().any(|range| match *range {
            KeyRange::Empty => false,
            KeyRange::Unknown => true,
            KeyRange::Between { high, .. } => high > 0.0,
        })
    }
}

/// The keys that tell this partition's files apart. A key with one value throughout, as a partition column has,
/// is passed over. Of sort keys, only the first that varies decides which files a filter reads.
pub fn measure(listing: &Listing, keys: &Keys, bounds: &FileBounds, files: &[DataFile]) -> Vec<RangesOnKey> {
    let mut all: Vec<RangesOnKey> = keys.columns.iter().map(|key| on_key(listing, key, bounds, files)).collect();
    if keys.end_in_expression {
        all.push(RangesOnKey { field: None, ranges: vec![KeyRange::Unknown; files.len()] });
    }
    let any_varies = all.iter().any(RangesOnKey::varies);
    if any_varies {
        all.retain(RangesOnKey::varies);
    }
    if !any_varies || !keys.are_alike {
        all.truncate(1);
    }
    all
}

enum TypedRange {
    Empty,
    Unknown,
    Between(Bound, Bound),
}

fn on_key(listing: &Listing, key: &KeyColumn, bounds: &FileBounds, files: &[DataFile]) -> RangesOnKey {
    let typed: Vec<TypedRange> = files.iter().map(|file| typed_range(listing, key, bounds, file)).collect();
    let mut points: Vec<&Bound> = Vec::new();
    for range in &typed {
        if let TypedRange::Between(low, high) = range {
            points.extend([low, high]);
        }
    }
    points.sort_unstable_by(|one, other| one.partial_cmp(other).unwrap_or(Ordering::Equal));
    points.dedup();
    let positions = positions_of(&points);
    let position = |bound: &Bound| positions[points.partition_point(|&point| point < bound)];

    let mut ranges = Vec::with_capacity(files.len());
    for range in &typed {
        ranges.push(match range {
            TypedRange::Empty => KeyRange::Empty,
            TypedRange::Unknown => KeyRange::Unknown,
            TypedRange::Between(low, high) => KeyRange::Between { low: position(low), high: position(high) },
        });
    }
    RangesOnKey { field: Some(key.field), ranges }
}

fn typed_range(listing: &Listing, key: &KeyColumn, bounds: &FileBounds, file: &DataFile) -> TypedRange {
    let Some(stored) = bounds.get(file.id, key.field) else {
        // All rows of a file that is older than the column have its default, so no order of them is better.
        let is_older = listing.history.added_at(key.field).is_some_and(|added| added > file.begin);
        return if is_older { TypedRange::Empty } else { TypedRange::Unknown };
    };
    if stored.nulls.is_some_and(|nulls| nulls >= file.rows) {
        return TypedRange::Empty;
    }
    let parse = |text: &Option<String>| Bound::parse(&key.kind, text.as_deref()?);
    match (parse(&stored.min), parse(&stored.max)) {
        (Some(low), Some(high)) if low <= high => TypedRange::Between(low, high),
        _ => TypedRange::Unknown,
    }
}

/// Strictly ascending numbers from zero, which are about as far apart as the points.
fn positions_of(points: &[&Bound]) -> Vec<f64> {
    let (Some(first), Some(last)) = (points.first(), points.last()) else { return Vec::new() };
    let prefix = first.common_prefix(last);
    let gaps: Vec<f64> = points.windows(2).map(|pair| pair[0].distance_to(pair[1], prefix)).collect();

    let mut usual: Vec<f64> = gaps.iter().copied().filter(|gap| gap.is_normal()).collect();
    usual.sort_unstable_by(f64::total_cmp);
    let median = usual.get(usual.len() / 2).copied().unwrap_or(1.0);

    let mut position = 0.0_f64;
    let mut positions = vec![position];
    for gap in &gaps {
        let step = (gap / median).clamp(1.0 / WIDEST_RATIO, WIDEST_RATIO * gaps.len() as f64);
        position = (position + step).max(position.next_up());
        positions.push(position);
    }
    positions
}
