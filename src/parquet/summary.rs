//! The statistics of a chunk or of a file's column: read from a footer, computed, and combined as typed values.

use std::cmp::Ordering;

use parquet::basic::Type as Physical;
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::geospatial::bounding_box::BoundingBox;
use parquet::geospatial::statistics::GeospatialStatistics;

use super::Leaf;
use super::values::{Values, word};

/// Longer bounds are cut, as DuckDB cuts them.
const LONGEST_BOUND: usize = 256;

/// How the bytes of two values compare.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    None,
    Signed,
    Unsigned,
    Float,
    Bytes,
    /// Big-endian two's complement, as in a wide decimal.
    SignedBytes,
}

impl Order {
    /// A number that sorts as the value does.
    #[inline]
    fn rank(self, value: &[u8]) -> i64 {
        let top = (word(value) << (64 - 8 * value.len().clamp(1, 8))) as i64;
        match self {
            Self::Unsigned => top ^ i64::MIN,
            Self::Float => top ^ ((top >> 63) & i64::MAX),
            _ => top,
        }
    }

    fn compare(self, a: &[u8], b: &[u8]) -> Ordering {
        match self {
            Self::None | Self::Bytes => a.cmp(b),
            Self::SignedBytes => (a.first().map(|&byte| byte as i8), a).cmp(&(b.first().map(|&byte| byte as i8), b)),
            _ => self.rank(a).cmp(&self.rank(b)),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Bounds {
    /// Every value is NULL.
    #[default]
    Empty,
    /// In plain encoding. Where they are not exact, they are still bounds.
    Known {
        min: Vec<u8>,
        max: Vec<u8>,
        exact: bool,
    },
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    /// Values, NULLs and empty lists.
    pub entries: u64,
    pub nulls: Option<u64>,
    pub bounds: Bounds,
    /// A NaN makes the bounds unknown, since readers take known bounds to mean that there is none.
    pub has_nan: bool,
    pub geometry: Option<Box<GeospatialStatistics>>,
}

impl Default for Summary {
    fn default() -> Self {
        Self { entries: 0, nulls: Some(0), bounds: Bounds::Empty, has_nan: false, geometry: None }
    }
}

impl Summary {
    /// Its bounds hold only for a file that DuckDB or we wrote: other writers keep bounds beside a NaN.
    pub fn read(leaf: Leaf, chunk: &ColumnChunkMetaData) -> Self {
        let (entries, statistics) = (chunk.num_values() as u64, chunk.statistics());
        let nulls = statistics.and_then(Statistics::null_count_opt).filter(|&nulls| nulls <= entries);
        let known = statistics.and_then(|found| Some((found.min_bytes_opt()?, found.max_bytes_opt()?, found)));
        let bounds = match known {
            Some((min, max, found))
                if leaf.order != Order::None && (leaf.width == 0 || [min.len(), max.len()] == [leaf.width; 2]) =>
            {
                let exact = leaf.width > 0 || (found.min_is_exact() && found.max_is_exact());
                Bounds::Known { min: min.into(), max: max.into(), exact }
            }
            // Only without bounds, since DuckDB counts too many NULLs in a struct within a list.
            _ if nulls == Some(entries) => Bounds::Empty,
            _ => Bounds::Unknown,
        };
        let has_nan = leaf.order == Order::Float && bounds == Bounds::Unknown;
        Self { entries, nulls, bounds, has_nan, geometry: chunk.geo_statistics().cloned().map(Box::new) }
    }

    /// Of values without NULLs, and with no entries counted.
    pub(super) fn of(order: Order, values: &Values) -> Self {
        let extremes = match (order, values.width) {
            _ if values.len() == 0 => return Self::default(),
            (Order::None, _) => None,
            (Order::Bytes | Order::SignedBytes, _) => {
                let first = values.get(0);
                Some(values.iter().fold((first, first), |(min, max), value| match order.compare(value, max) {
                    Ordering::Greater => (min, value),
                    _ => (if order.compare(value, min).is_lt() { value } else { min }, max),
                }))
            }
            (_, 1) => extremes::<1>(order, &values.bytes),
            (_, 4) => extremes::<4>(order, &values.bytes),
            _ => extremes::<8>(order, &values.bytes),
        };
        // NaNs rank beyond the infinities.
        let is_nan = |value: &[u8]| match value.len() {
            4 => f32::from_bits(word(value) as u32).is_nan(),
            _ => f64::from_bits(word(value)).is_nan(),
        };
        let has_nan = order == Order::Float && extremes.is_some_and(|(min, max)| is_nan(min) || is_nan(max));
        let bounds =
            extremes.filter(|_| !has_nan).and_then(|(min, max)| shortened(min, max)).unwrap_or(Bounds::Unknown);
        Self { bounds, has_nan, ..Self::default() }
    }

    pub fn add(&mut self, order: Order, other: &Self) {
        self.geometry = match (&self.bounds, &other.bounds) {
            (Bounds::Empty, _) => other.geometry.clone(),
            (_, Bounds::Empty) => self.geometry.take(),
            _ => self.geometry.as_ref().zip(other.geometry.as_ref()).map(|(a, b)| Box::new(both_geometries(a, b))),
        };
        self.entries += other.entries;
        self.nulls = self.nulls.zip(other.nulls).map(|(a, b)| a + b);
        self.has_nan |= other.has_nan;
        match (&mut self.bounds, &other.bounds) {
            (_, Bounds::Empty) | (Bounds::Unknown, _) => {}
            (Bounds::Known { min, max, exact }, Bounds::Known { min: low, max: high, exact: sure }) => {
                if order.compare(low, min).is_lt() {
                    min.clone_from(low);
                }
                if order.compare(high, max).is_gt() {
                    max.clone_from(high);
                }
                *exact &= sure;
            }
            (bounds, other) => *bounds = other.clone(),
        }
    }

    /// The bounds of a column of 64-bit integers.
    pub fn range(&self) -> Option<(i64, i64)> {
        let Bounds::Known { min, max, .. } = &self.bounds else { return None };
        Some((word(min) as i64, word(max) as i64))
    }

    pub fn for_footer(&self, leaf: Leaf, distinct: Option<u64>) -> Statistics {
        let (known, exact) = match &self.bounds {
            Bounds::Known { min, max, exact } => (Some((&min[..], &max[..])), *exact),
            _ => (None, false),
        };
        macro_rules! typed {
            ($read:expr) => {{
                let (min, max) = known.map(|(min, max)| ($read(min), $read(max))).unzip();
                ValueStatistics::new(min, max, distinct, self.nulls, false)
                    .with_min_is_exact(exact)
                    .with_max_is_exact(exact)
                    .into()
            }};
        }
        match leaf.physical {
            Physical::BOOLEAN => typed!(|value| word(value) != 0),
            Physical::INT32 => typed!(|value| word(value) as i32),
            Physical::INT64 => typed!(|value| word(value) as i64),
            Physical::FLOAT => typed!(|value| f32::from_bits(word(value) as u32)),
            Physical::DOUBLE => typed!(|value| f64::from_bits(word(value))),
            Physical::BYTE_ARRAY => typed!(|value: &[u8]| ByteArray::from(value.to_vec())),
            Physical::FIXED_LEN_BYTE_ARRAY | Physical::INT96 => {
                typed!(|value: &[u8]| FixedLenByteArray::from(value.to_vec()))
            }
        }
    }
}

fn extremes<const WIDTH: usize>(order: Order, bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let values = bytes.as_chunks::<WIDTH>().0;
    let (mut min, mut max) = (values.first()?, values.first()?);
    let (mut low, mut high) = (order.rank(min), order.rank(max));
    for value in values {
        let rank = order.rank(value);
        if rank < low {
            (low, min) = (rank, value);
        } else if rank > high {
            (high, max) = (rank, value);
        }
    }
    Some((min, max))
}

/// Cuts between characters, so that the bounds of text are text.
fn shortened(min: &[u8], max: &[u8]) -> Option<Bounds> {
    let exact = min.len().max(max.len()) <= LONGEST_BOUND;
    let cut = (0..=LONGEST_BOUND).rev().find(|&cut| min.get(cut).is_none_or(|byte| byte & 0xc0 != 0x80)).unwrap_or(0);
    let mut upper = max[..max.len().min(LONGEST_BOUND)].to_vec();
    if max.len() > LONGEST_BOUND {
        upper.truncate(upper.iter().rposition(|&byte| byte < 0x7f)? + 1);
        *upper.last_mut()? += 1;
    }
    Some(Bounds::Known { min: min[..cut.min(min.len())].into(), max: upper, exact })
}

fn both_geometries(a: &GeospatialStatistics, b: &GeospatialStatistics) -> GeospatialStatistics {
    let types = a
        .geospatial_types()
        .zip(b.geospatial_types())
        .map(|(a, b)| a.iter().chain(b).copied().collect::<std::collections::BTreeSet<_>>().into_iter().collect());
    // Geometries that are all empty have no box.
    let boxes = [a.bounding_box(), b.bounding_box()];
    let span = |ends: fn(&BoundingBox) -> Option<(f64, f64)>| {
        boxes.iter().flatten().filter_map(|found| ends(found)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    };
    let flat = span(|b| Some((b.get_xmin(), b.get_xmax()))).zip(span(|b| Some((b.get_ymin(), b.get_ymax()))));
    let bounds = flat.map(|(x, y)| {
        let mut bounds = BoundingBox::new(x.0, x.1, y.0, y.1);
        if let Some((min, max)) = span(|b| b.get_zmin().zip(b.get_zmax())) {
            bounds = bounds.with_zrange(min, max);
        }
        if let Some((min, max)) = span(|b| b.get_mmin().zip(b.get_mmax())) {
            bounds = bounds.with_mrange(min, max);
        }
        bounds
    });
    GeospatialStatistics::new(bounds, types)
}
