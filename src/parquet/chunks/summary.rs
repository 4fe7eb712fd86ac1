//! The statistics of a chunk or of a file's column: read from a footer, computed, and combined as typed values.

use parquet::basic::Type as Physical;
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::geospatial::statistics::GeospatialStatistics;

use super::bounds::{Bounds, is_nan};
use super::geometry;
use crate::parquet::content::Content;
use crate::parquet::cursor::word;
use crate::parquet::encoding::Values;
use crate::parquet::leaf::Leaf;
use crate::parquet::order::Order;

#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    /// Values, NULLs and empty lists.
    pub entries: u64,
    /// The entries without a value.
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
    /// What the footer claims. See `Trust` for when that holds.
    pub fn read(leaf: Leaf, chunk: &ColumnChunkMetaData) -> Self {
        let entries = chunk.num_values() as u64;
        let nulls = chunk.statistics().and_then(Statistics::null_count_opt).filter(|&nulls| nulls <= entries);
        let bounds = match chunk.statistics().and_then(|statistics| claimed_bounds(leaf, statistics)) {
            Some(bounds) => bounds,
            // Only without bounds, since DuckDB counts too many NULLs in a struct within a list.
            None if nulls == Some(entries) => Bounds::Empty,
            None => Bounds::Unknown,
        };
        let geometry = chunk.geo_statistics().cloned().map(Box::new);
        Self { entries, nulls, geometry, ..Self::with_bounds(leaf, bounds) }
    }

    /// Of values without NULLs, and with no entries counted.
    pub(in crate::parquet) fn of(leaf: Leaf, values: &Values) -> Self {
        let has_geometries = leaf.content == Content::Geometry && values.len() > 0;
        let geometry = if has_geometries { geometry::statistics_of(values) } else { None };
        Self { geometry, ..Self::with_bounds(leaf, Bounds::of(leaf, values)) }
    }

    /// As `of`, for the values in these places, which ascend.
    pub(in crate::parquet) fn of_some(leaf: Leaf, values: &Values, places: &[u32]) -> Self {
        if places.len() == values.len() {
            return Self::of(leaf, values);
        }
        let mut some = Values::new(values.width);
        some.gather(values, places);
        Self::of(leaf, &some)
    }

    fn with_bounds(leaf: Leaf, bounds: Bounds) -> Self {
        let has_nan = leaf.order == Order::Float && bounds == Bounds::Unknown;
        Self { bounds, has_nan, ..Self::default() }
    }

    /// Puts what the levels say in place of what the footer claimed.
    pub(in crate::parquet) fn recount(&mut self, leaf: Leaf, values: usize) {
        self.nulls = Some(self.entries - values as u64);
        if values == 0 {
            self.bounds = Bounds::Empty;
        } else if self.bounds == Bounds::Empty {
            self.bounds = Bounds::Unknown;
        }
        self.has_nan = leaf.order == Order::Float && self.bounds == Bounds::Unknown;
    }

    /// Whether both bounds are values of the column.
    pub fn is_exact(&self) -> bool {
        matches!(self.bounds, Bounds::Known { exact: true, .. })
    }

    pub fn add(&mut self, order: Order, other: &Self) {
        if other.bounds != Bounds::Empty {
            self.geometry = match (&self.geometry, &other.geometry) {
                _ if self.bounds == Bounds::Empty => other.geometry.clone(),
                (Some(ours), Some(theirs)) => Some(geometry::join(ours, theirs)),
                _ => None,
            };
        }
        self.entries += other.entries;
        self.nulls = self.nulls.zip(other.nulls).map(|(a, b)| a + b);
        self.has_nan |= other.has_nan;
        self.bounds.add(order, &other.bounds);
    }

    /// The bounds of a column of 64-bit integers.
    pub fn range(&self) -> Option<(i64, i64)> {
        let Bounds::Known { min, max, .. } = &self.bounds else { return None };
        Some((word(min) as i64, word(max) as i64))
    }

    pub fn for_footer(&self, leaf: Leaf, distinct: Option<u64>) -> Statistics {
        match leaf.physical {
            Physical::BOOLEAN => self.typed(distinct, |value, _| word(value) != 0).into(),
            Physical::INT32 => self.typed(distinct, |value, _| word(value) as i32).into(),
            Physical::INT64 => self.typed(distinct, |value, _| word(value) as i64).into(),
            Physical::FLOAT => {
                let float =
                    |value: &[u8], end| with_sign_of_zero(f32::from_bits(word(value) as u32).into(), end) as f32;
                self.typed(distinct, float).with_nan_count(self.nan_count()).into()
            }
            Physical::DOUBLE => {
                let double = |value: &[u8], end| with_sign_of_zero(f64::from_bits(word(value)), end);
                self.typed(distinct, double).with_nan_count(self.nan_count()).into()
            }
            Physical::BYTE_ARRAY => self.typed(distinct, |value, _| ByteArray::from(value.to_vec())).into(),
            Physical::FIXED_LEN_BYTE_ARRAY | Physical::INT96 => {
                self.typed(distinct, |value, _| FixedLenByteArray::from(value.to_vec())).into()
            }
        }
    }

    /// Without it, DuckDB 2.0 must assume a NaN, and skips no row group by its bounds. NaNs are not counted, since
    /// a chunk that has one has no bounds either.
    fn nan_count(&self) -> Option<u64> {
        if self.bounds == Bounds::Unknown { None } else { Some(0) }
    }

    fn typed<T>(&self, distinct: Option<u64>, read: impl Fn(&[u8], End) -> T) -> ValueStatistics<T> {
        let statistics = match &self.bounds {
            Bounds::Known { min, max, .. } => {
                ValueStatistics::new(Some(read(min, End::Min)), Some(read(max, End::Max)), distinct, self.nulls, false)
            }
            _ => ValueStatistics::new(None, None, distinct, self.nulls, false),
        };
        statistics.with_min_is_exact(self.is_exact()).with_max_is_exact(self.is_exact())
    }
}

#[derive(Clone, Copy)]
enum End {
    Min,
    Max,
}

/// The format wants bounds that hold both zeros, for readers that tell them apart.
fn with_sign_of_zero(bound: f64, end: End) -> f64 {
    match end {
        End::Min if bound == 0.0 => -0.0,
        End::Max if bound == 0.0 => 0.0,
        _ => bound,
    }
}

fn claimed_bounds(leaf: Leaf, statistics: &Statistics) -> Option<Bounds> {
    let min = statistics.min_bytes_opt()?;
    let max = statistics.max_bytes_opt()?;
    let fits = leaf.width == 0 || (min.len() == leaf.width && max.len() == leaf.width);
    if !fits || !leaf.has_bounds() {
        return None;
    }
    // The deprecated fields compare everything as signed numbers or signed bytes.
    let is_misordered = statistics.is_min_max_deprecated() && !matches!(leaf.order, Order::Signed | Order::Float);
    if is_misordered || (leaf.order == Order::Float && (is_nan(min) || is_nan(max))) {
        return Some(Bounds::Unknown);
    }
    // A value of fixed width cannot be truncated.
    let exact = leaf.width > 0 || (statistics.min_is_exact() && statistics.max_is_exact());
    Some(Bounds::Known { min: min.into(), max: max.into(), exact })
}
