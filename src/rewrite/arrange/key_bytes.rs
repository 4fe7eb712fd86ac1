//! Values as bytes that compare as DuckDB compares the values.

use super::decoded_rows::DecodedRows;
use super::order::OrderColumn;
use crate::model::{Error, Result};
use crate::parquet::Order;
use crate::rewrite::columns::FileLayout;

const NULL_FIRST: u8 = 0;
const NOT_NULL: u8 = 1;
const NULL_LAST: u8 = 2;
const SIGN: u64 = 1 << 63;
/// One long key must not claim memory for many.
const LONGEST_EXPECTED_KEY: usize = 64;

/// Encodes one column of a key. No encoded value is the beginning of another, so that they can be strung together.
/// Only the last part of a key may do without that.
#[derive(Clone, Copy, Debug)]
pub struct KeyPart {
    /// The number of the column's leaf.
    pub leaf: usize,
    order: Order,
    /// Whether a mark follows each value, since their lengths differ.
    marks_ends: bool,
    descending: bool,
    nulls_first: bool,
}

impl KeyPart {
    pub fn new(key: OrderColumn, layout: &FileLayout) -> Result<Self> {
        let absent = || Error::Internal(format!("the key with the field id {} is not among the columns", key.field));
        let leaf = layout.position(key.field).ok_or_else(absent)?;
        let stored = layout.targets[leaf].leaf;
        let OrderColumn { descending, nulls_first, .. } = key;
        Ok(Self { leaf, order: stored.order, marks_ends: stored.width == 0, descending, nulls_first })
    }

    /// No other part follows it. So a value's bytes alone sort it before those that it begins, if that is wanted.
    pub fn make_last(&mut self) {
        self.marks_ends &= self.descending;
    }

    #[inline(always)]
    pub fn append(&self, rows: &DecodedRows, row: usize, key: &mut Vec<u8>) {
        self.append_value(rows.columns[self.leaf].value_in(row), key);
    }

    /// Appends whole keys of this part alone. The usual key has a loop of its own, which is several times quicker.
    pub fn append_alone(&self, rows: &DecodedRows, which: &[u32], keys: &mut KeyBytes) {
        let column = &rows.columns[self.leaf];
        if let (Order::Signed, Some(words)) = (self.order, column.words()) {
            return self.append_integers(words, which, keys);
        }
        keys.ends.reserve(which.len());
        for &row in which {
            self.append_value(column.value_in(row as usize), &mut keys.bytes);
            keys.end_key();
        }
    }

    /// For times and 64-bit integers without NULLs.
    fn append_integers(&self, words: &[[u8; 8]], which: &[u32], keys: &mut KeyBytes) {
        let flipped = if self.descending { !SIGN } else { SIGN };
        let start = keys.bytes.len();
        keys.bytes.resize(start + 9 * which.len(), NOT_NULL);
        for (key, &row) in keys.bytes[start..].as_chunks_mut::<9>().0.iter_mut().zip(which) {
            key[1..].copy_from_slice(&(u64::from_le_bytes(words[row as usize]) ^ flipped).to_be_bytes());
        }
        keys.ends.extend((1..which.len() + 1).map(|count| start + 9 * count));
    }

    #[inline(always)]
    fn append_value(&self, value: Option<&[u8]>, key: &mut Vec<u8>) {
        let Some(value) = value else {
            key.push(if self.nulls_first { NULL_FIRST } else { NULL_LAST });
            return;
        };
        key.push(NOT_NULL);
        let start = key.len();
        match self.order {
            Order::Signed | Order::Unsigned | Order::Float => append_number(self.order, value, key),
            Order::SignedBytes => {
                key.extend_from_slice(value);
                key[start] ^= 0x80;
            }
            Order::Bytes | Order::None if self.marks_ends => append_terminated(value, key),
            Order::Bytes | Order::None => key.extend_from_slice(value),
        }
        if self.descending {
            for byte in &mut key[start..] {
                *byte = !*byte;
            }
        }
    }
}

/// Every number takes eight bytes, whatever its column's width.
#[inline(always)]
fn append_number(order: Order, value: &[u8], key: &mut Vec<u8>) {
    let rank = match (order, value.first_chunk::<8>(), value.first_chunk::<4>()) {
        (Order::Signed, Some(&long), _) => u64::from_le_bytes(long) ^ SIGN,
        (Order::Signed, None, Some(&short)) => i64::from(i32::from_le_bytes(short)) as u64 ^ SIGN,
        (Order::Float, Some(&long), _) => rank_of_float(f64::from_le_bytes(long)),
        (Order::Float, None, Some(&short)) => rank_of_float(f32::from_le_bytes(short).into()),
        (_, Some(&long), _) => u64::from_le_bytes(long),
        (_, None, Some(&short)) => u32::from_le_bytes(short).into(),
        (_, None, None) => u64::from(value != [0]),
    };
    key.extend_from_slice(&rank.to_be_bytes());
}

/// To DuckDB all NaNs are equal, and greater than infinity; and -0.0 equals 0.0.
fn rank_of_float(number: f64) -> u64 {
    if number.is_nan() {
        u64::MAX
    } else if number < 0.0 {
        !number.to_bits()
    } else {
        number.to_bits() | 1 << 63
    }
}

/// Two zeros end the value, and a zero within it is followed by 255. So a value sorts before those that it begins.
#[inline(always)]
fn append_terminated(value: &[u8], key: &mut Vec<u8>) {
    // Without an early exit, the loop is vectorised.
    if value.iter().fold(false, |has_zero, &byte| has_zero | (byte == 0)) {
        for &byte in value {
            key.push(byte);
            if byte == 0 {
                key.push(255);
            }
        }
    } else {
        key.extend_from_slice(value);
    }
    key.extend_from_slice(&[0, 0]);
}

/// Compares as its bytes do. The first 16 are also kept as a number, which settles most comparisons at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QuickKey<Bytes> {
    head: u128,
    bytes: Bytes,
}

impl<Bytes: AsRef<[u8]>> QuickKey<Bytes> {
    pub fn new(bytes: Bytes) -> Self {
        let mut head = [0; 16];
        let length = bytes.as_ref().len().min(head.len());
        head[..length].copy_from_slice(&bytes.as_ref()[..length]);
        Self { head: u128::from_be_bytes(head), bytes }
    }

    pub fn borrowed(&self) -> QuickKey<&[u8]> {
        QuickKey { head: self.head, bytes: self.bytes.as_ref() }
    }
}

/// The keys of some rows, end to end.
#[derive(Default)]
pub struct KeyBytes {
    /// The next key is appended here, and then closed with `end_key`.
    pub bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl KeyBytes {
    pub fn end_key(&mut self) {
        self.ends.push(self.bytes.len());
    }

    /// Makes room for so many more keys, if they are like the last one.
    pub fn reserve(&mut self, keys: usize) {
        let length = self.count().checked_sub(1).map_or(0, |last| self.get(last).len());
        self.bytes.reserve(keys * length.min(LONGEST_EXPECTED_KEY));
        self.ends.reserve(keys);
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    #[inline(always)]
    pub fn get(&self, number: usize) -> &[u8] {
        let start = if number == 0 { 0 } else { self.ends[number - 1] };
        &self.bytes[start..self.ends[number]]
    }

    /// A key in the form that compares fastest.
    #[inline(always)]
    pub fn quick(&self, number: usize) -> QuickKey<&[u8]> {
        let bytes = self.get(number);
        // It is faster to read on into the next keys, and to clear their bytes, than to copy this one.
        let Some(&sixteen) = self.bytes_from(number, 0).first_chunk() else { return QuickKey::new(bytes) };
        let of_next_keys = if bytes.len() < 16 { u128::MAX >> (8 * bytes.len()) } else { 0 };
        QuickKey { head: u128::from_be_bytes(sixteen) & !of_next_keys, bytes }
    }

    /// Eight bytes of a key as a number that compares as they do, with zeros for those that it lacks.
    #[inline(always)]
    pub fn eight_from(&self, number: usize, skipped: usize) -> u64 {
        let length = self.get(number).len().saturating_sub(skipped);
        if length == 0 {
            return 0;
        }
        let bytes = self.bytes_from(number, skipped);
        let eight = match bytes.first_chunk() {
            Some(&eight) => u64::from_be_bytes(eight),
            None => (0..).zip(bytes).map(|(place, &byte)| u64::from(byte) << (56 - 8 * place)).sum(),
        };
        if length < 8 { eight & !(u64::MAX >> (8 * length)) } else { eight }
    }

    /// A key without its first `skipped` bytes, and all keys after it.
    #[inline(always)]
    fn bytes_from(&self, number: usize, skipped: usize) -> &[u8] {
        let start = if number == 0 { 0 } else { self.ends[number - 1] };
        &self.bytes[start + skipped..]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.count()).map(|number| self.get(number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_ascending(order: Order, values: &[Vec<u8>]) {
        for (descending, is_last) in [(false, false), (false, true), (true, false), (true, true)] {
            let mut part = KeyPart { leaf: 0, order, marks_ends: true, descending, nulls_first: false };
            if is_last {
                part.make_last();
            }
            let encode = |value: Option<&[u8]>| {
                let mut key = Vec::new();
                part.append_value(value, &mut key);
                key
            };
            for pair in values.windows(2) {
                assert_eq!(encode(Some(&pair[0])) < encode(Some(&pair[1])), !descending, "{pair:?}");
                assert!(encode(Some(&pair[0])) < encode(None));
            }
        }
    }

    #[test]
    fn encoded_values_compare_as_the_values_do() {
        assert_ascending(Order::Signed, &[i32::MIN, -1, 0, 255, 256, i32::MAX].map(|n| n.to_le_bytes().to_vec()));
        assert_ascending(Order::Unsigned, &[0, 255, 256, u64::MAX].map(|n| n.to_le_bytes().to_vec()));
        assert_ascending(Order::SignedBytes, &[i128::MIN, -1, 0, i128::MAX].map(|n| n.to_be_bytes().to_vec()));
        let floats = [f32::NEG_INFINITY, -1.0, -1e-45, 0.0, 1e-45, f32::INFINITY, -f32::NAN];
        assert_ascending(Order::Float, &floats.map(|n| n.to_le_bytes().to_vec()));
        assert_ascending(Order::Bytes, &["", "\0", "\0\0", "\0a", "a", "a\0", "ab", "é"].map(Vec::from));
    }

    #[test]
    fn quick_keys_compare_as_their_bytes_do() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut keys = KeyBytes::default();
        for _ in 0..300 {
            let length = random.usize(..20);
            keys.bytes.extend((0..length).map(|_| if random.u8(..12) == 0 { 255 } else { 0 }));
            keys.end_key();
        }
        for a in 0..keys.count() {
            for b in 0..keys.count() {
                assert_eq!(keys.quick(a).cmp(&QuickKey::new(keys.get(b))), keys.get(a).cmp(keys.get(b)));
            }
        }
    }

    #[test]
    fn both_zeros_are_equal_and_so_are_all_nans() {
        assert_eq!(rank_of_float(-0.0), rank_of_float(0.0));
        assert_eq!(rank_of_float(-f64::NAN), rank_of_float(f64::NAN));
    }
}
