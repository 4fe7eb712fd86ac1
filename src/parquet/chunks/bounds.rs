//! The least and the greatest of some values.

use crate::parquet::cursor::word;
use crate::parquet::encoding::Values;
use crate::parquet::leaf::Leaf;
use crate::parquet::order::Order;

/// Longer bounds are cut, as DuckDB cuts them.
pub const LONGEST_BOUND: usize = 256;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Bounds {
    /// Every value is NULL.
    #[default]
    Empty,
    /// In plain encoding. `exact` says that both are values of the column. Otherwise they are still bounds.
    Known {
        min: Vec<u8>,
        max: Vec<u8>,
        exact: bool,
    },
    Unknown,
}

/// The places of the least and the greatest value.
struct Extremes {
    min: usize,
    max: usize,
}

impl Bounds {
    /// Unknown if there is a NaN, since readers take known bounds to mean that there is none.
    pub(super) fn of(leaf: Leaf, values: &Values) -> Self {
        if values.len() == 0 {
            return Self::Empty;
        }
        let extremes = match (leaf.order, values.width) {
            _ if !leaf.has_bounds() => return Self::Unknown,
            (Order::Bytes, 0) => extremes_of_byte_arrays(values),
            (Order::Bytes | Order::SignedBytes, _) => extremes_by_comparing(leaf.order, values),
            (_, 1) => extremes_by_rank::<1>(leaf.order, &values.bytes),
            (_, 4) => extremes_by_rank::<4>(leaf.order, &values.bytes),
            _ => extremes_by_rank::<8>(leaf.order, &values.bytes),
        };
        let min = values.get(extremes.min);
        let max = values.get(extremes.max);
        if leaf.order == Order::Float && (is_nan(min) || is_nan(max)) {
            return Self::Unknown;
        }
        match upper_bound(max) {
            Some(upper) => Self::Known {
                min: lower_bound(min).into(),
                max: upper,
                exact: min.len().max(max.len()) <= LONGEST_BOUND,
            },
            None => Self::Unknown,
        }
    }

    pub(super) fn add(&mut self, order: Order, other: &Self) {
        match (&mut *self, other) {
            (_, Self::Empty) | (Self::Unknown, _) => {}
            (Self::Known { min, max, exact }, Self::Known { min: other_min, max: other_max, exact: other_exact }) => {
                if order.compare(other_min, min).is_lt() {
                    min.clone_from(other_min);
                }
                if order.compare(other_max, max).is_gt() {
                    max.clone_from(other_max);
                }
                *exact &= other_exact;
            }
            _ => *self = other.clone(),
        }
    }
}

pub fn is_nan(value: &[u8]) -> bool {
    match value.len() {
        4 => f32::from_bits(word(value) as u32).is_nan(),
        _ => f64::from_bits(word(value)).is_nan(),
    }
}

fn extremes_by_rank<const WIDTH: usize>(order: Order, bytes: &[u8]) -> Extremes {
    let values = bytes.as_chunks::<WIDTH>().0;
    // Each call is compiled for its own order.
    match order {
        Order::Unsigned => extremes_by_key(values, |value| Order::Unsigned.rank(value)),
        Order::Float => extremes_by_key(values, |value| Order::Float.rank(value)),
        _ => extremes_by_key(values, |value| Order::Signed.rank(value)),
    }
}

#[inline]
fn extremes_by_key<T>(values: &[T], key: impl Fn(&T) -> i64) -> Extremes {
    let mut found = Extremes { min: 0, max: 0 };
    let mut low = key(&values[0]);
    let mut high = low;
    for (place, value) in values.iter().enumerate() {
        let key = key(value);
        if key < low {
            low = key;
            found.min = place;
        }
        if key > high {
            high = key;
            found.max = place;
        }
    }
    found
}

fn extremes_by_comparing(order: Order, values: &Values) -> Extremes {
    let mut found = Extremes { min: 0, max: 0 };
    for (place, value) in values.iter().enumerate() {
        if order.compare(value, values.get(found.max)).is_gt() {
            found.max = place;
        } else if order.compare(value, values.get(found.min)).is_lt() {
            found.min = place;
        }
    }
    found
}

/// Most values are settled by their first eight bytes, which compare as one number.
fn extremes_of_byte_arrays(values: &Values) -> Extremes {
    let mut found = Extremes { min: 0, max: 0 };
    let mut low = values.first_bytes(0).swap_bytes();
    let mut high = low;
    for place in 1..values.len() {
        let key = values.first_bytes(place).swap_bytes();
        if key > high || (key == high && values.get(place) > values.get(found.max)) {
            high = key;
            found.max = place;
        } else if key < low || (key == low && values.get(place) < values.get(found.min)) {
            low = key;
            found.min = place;
        }
    }
    found
}

/// Cuts between characters, so that the bound of text is text.
fn lower_bound(min: &[u8]) -> &[u8] {
    let mut end = min.len().min(LONGEST_BOUND);
    while end > 0 && min.get(end).is_some_and(|byte| byte & 0xc0 == 0x80) {
        end -= 1;
    }
    &min[..end]
}

/// Cuts after an ASCII character, and raises that. `None` where there is none.
fn upper_bound(max: &[u8]) -> Option<Vec<u8>> {
    if max.len() <= LONGEST_BOUND {
        return Some(max.into());
    }
    let last = max[..LONGEST_BOUND].iter().rposition(|&byte| byte < 0x7f)?;
    let mut upper = max[..=last].to_vec();
    upper[last] += 1;
    Some(upper)
}
