//! The levels and the values of one leaf column.

use std::ops::Range;

use crate::model::Result;
use crate::model::size::MIB;
use crate::parquet::chunks::Summary;
use crate::parquet::cursor::word;
use crate::parquet::encoding::{Levels, Values, check_size};
use crate::parquet::leaf::Leaf;

/// A damaged footer may claim any size.
const MOST_RESERVED: u64 = 32 * MIB;

/// One leaf column in memory. An *entry* is a value, a NULL or an empty list; a flat column has one in each row.
#[derive(Clone, Debug)]
pub struct Decoded {
    pub(super) leaf: Leaf,
    pub(super) rows: usize,
    pub(super) levels: Levels,
    pub(super) pool: Values,
    /// The place in the pool of each value, so that what a dictionary held once is held once here too. Without
    /// `has_places`, the pool holds just the column's values, in their order.
    pub(super) places: Vec<u32>,
    pub(super) has_places: bool,
    /// Where each row begins, and where the last one ends. See `index_rows`.
    pub(super) first_entries: Vec<u32>,
    pub(super) first_values: Vec<u32>,
}

impl Decoded {
    pub fn new(leaf: Leaf) -> Self {
        Self {
            leaf,
            rows: 0,
            levels: Levels::new(leaf),
            pool: Values::new(leaf.width),
            places: Vec::new(),
            has_places: false,
            first_entries: Vec::new(),
            first_values: Vec::new(),
        }
    }

    /// Drops all rows and begins a column, in the same memory.
    pub fn start(&mut self, leaf: Leaf) {
        self.leaf = leaf;
        self.rows = 0;
        self.levels.start(leaf);
        self.pool.reset(leaf.width);
        self.places.clear();
        self.has_places = false;
        self.first_entries.clear();
        self.first_values.clear();
    }

    pub fn leaf(&self) -> Leaf {
        self.leaf
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.levels.entries == 0
    }

    /// The bytes that it has allocated.
    pub fn memory(&self) -> usize {
        let numbers = self.places.capacity() + self.first_entries.capacity() + self.first_values.capacity();
        self.levels.repetition.capacity() + self.levels.definition.capacity() + self.pool.memory() + 4 * numbers
    }

    /// Makes room for so many more bytes of values, so that none need be moved as it grows.
    pub fn reserve(&mut self, bytes: u64) {
        self.pool.bytes.reserve_exact(bytes.min(MOST_RESERVED) as usize);
    }

    /// Gives back the memory that no row uses.
    pub fn shrink(&mut self) {
        self.levels.repetition.shrink_to_fit();
        self.levels.definition.shrink_to_fit();
        self.pool.shrink();
        self.places.shrink_to_fit();
    }

    /// Rows in which the whole top-level column is NULL.
    pub fn push_nulls(&mut self, rows: usize) {
        self.levels.spell_out_definitions();
        self.rows += rows;
        self.levels.entries += rows;
        self.levels.definition.resize(self.levels.entries, 0);
        if self.leaf.is_repeated() {
            self.levels.repetition.resize(self.levels.entries, 0);
        }
    }

    /// Rows of a flat column that have one value.
    pub fn push_constant(&mut self, value: &[u8], rows: usize) {
        self.spell_out_places();
        self.places.resize(self.places.len() + rows, self.pool.len() as u32);
        self.pool.push(value);
        self.add_full_rows(rows);
    }

    /// Rows of a flat column of 64-bit integers.
    pub fn push_integers(&mut self, integers: impl Iterator<Item = i64>) {
        self.push_values(integers.map(i64::to_le_bytes));
    }

    /// Rows of a flat column whose values take `WIDTH` bytes.
    pub fn push_values<const WIDTH: usize>(&mut self, values: impl Iterator<Item = [u8; WIDTH]>) {
        let first = self.pool.len();
        self.pool.bytes.reserve(WIDTH * values.size_hint().0);
        for value in values {
            self.pool.bytes.extend_from_slice(&value);
        }
        self.place_from(first);
        self.add_full_rows(self.pool.len() - first);
    }

    /// Appends all of another column of the same leaf.
    pub fn append(&mut self, other: &Self) -> Result<()> {
        if other.has_places {
            self.spell_out_places();
        }
        let first = self.pool.len();
        self.pool.push_range(&other.pool, 0..other.pool.len());
        if other.has_places {
            self.places.extend(other.places.iter().map(|place| place + first as u32));
        } else {
            self.place_from(first);
        }
        self.rows += other.rows;
        self.levels.append(&other.levels);
        self.check_size()
    }

    /// The true statistics of its rows.
    pub fn summary(&self) -> Summary {
        let bounds = if self.has_places && !self.has_pool_in_order() {
            Summary::of_some(self.leaf, &self.pool, &self.used_places())
        } else {
            Summary::of(self.leaf, &self.pool)
        };
        let nulls = Some((self.levels.entries - self.values()) as u64);
        Summary { entries: self.levels.entries as u64, nulls, ..bounds }
    }

    /// Whether the pool holds just the column's values, in their order.
    fn has_pool_in_order(&self) -> bool {
        if !self.has_places {
            return true;
        }
        self.places.len() == self.pool.len() && self.places.iter().zip(0..).all(|(&place, number)| place == number)
    }

    /// The values of a flat column of 64-bit integers, if none is NULL.
    pub fn integers(&self) -> Option<impl Iterator<Item = i64>> {
        if self.values() < self.levels.entries {
            return None;
        }
        Some((0..self.values()).map(|number| word(self.value(number)) as i64))
    }

    /// The value of each row, if each has one of eight bytes, and none comes from a dictionary.
    pub fn words(&self) -> Option<&[[u8; 8]]> {
        let is_plain = !self.has_places && !self.leaf.is_repeated() && self.values() == self.rows;
        if is_plain && self.leaf.width == 8 { Some(self.pool.bytes.as_chunks().0) } else { None }
    }

    /// Of the values of a column with a fixed width, in their order.
    pub fn checksum(&self) -> crc32fast::Hasher {
        let mut checksum = crc32fast::Hasher::new();
        if self.has_places {
            self.all_values().for_each(|value| checksum.update(value));
        } else {
            checksum.update(&self.pool.bytes);
        }
        checksum
    }

    /// Those that are not NULL, of a flat or a nested column.
    pub fn all_values(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.values()).map(|number| self.value(number))
    }

    /// Visits each row of a flat column. A value is in its plain encoding, without a length; a boolean is one byte.
    #[inline]
    pub fn for_each_value<'a>(&'a self, mut visit: impl FnMut(usize, Option<&'a [u8]>)) {
        let mut next = 0;
        for row in 0..self.rows {
            if self.levels.definition.get(row).is_some_and(|&level| level != self.leaf.max_definition) {
                visit(row, None);
            } else {
                visit(row, Some(self.value(next)));
                next += 1;
            }
        }
    }

    /// The value in one row of a flat column, after `index_rows`.
    #[inline(always)]
    pub fn value_in(&self, row: usize) -> Option<&[u8]> {
        let values = self.values_of(row..row + 1);
        if values.is_empty() { None } else { Some(self.value(values.start)) }
    }

    /// Prepares access by row. It must be called again after rows were added.
    pub fn index_rows(&mut self) {
        self.first_entries.clear();
        self.first_values.clear();
        if self.leaf.is_repeated() {
            self.first_entries.reserve_exact(self.rows + 1);
            for (entry, &level) in self.levels.repetition.iter().enumerate() {
                if level == 0 {
                    self.first_entries.push(entry as u32);
                }
            }
            self.first_entries.push(self.levels.entries as u32);
        }
        if self.values() < self.levels.entries {
            self.first_values.reserve_exact(self.rows + 1);
            let mut values = 0;
            for (entry, &level) in self.levels.definition.iter().enumerate() {
                if self.levels.repetition.get(entry).is_none_or(|&level| level == 0) {
                    self.first_values.push(values);
                }
                values += u32::from(level == self.leaf.max_definition);
            }
            self.first_values.push(values);
        }
    }

    pub(super) fn is_indexed(&self) -> bool {
        let has_entries = !self.leaf.is_repeated() || self.first_entries.len() == self.rows + 1;
        let has_values = self.values() == self.levels.entries || self.first_values.len() == self.rows + 1;
        has_entries && has_values
    }

    #[inline]
    pub(super) fn entries_of(&self, rows: Range<usize>) -> Range<usize> {
        if self.first_entries.is_empty() {
            return rows;
        }
        self.first_entries[rows.start] as usize..self.first_entries[rows.end] as usize
    }

    #[inline]
    pub(super) fn values_of(&self, rows: Range<usize>) -> Range<usize> {
        if self.first_values.is_empty() {
            return self.entries_of(rows);
        }
        self.first_values[rows.start] as usize..self.first_values[rows.end] as usize
    }

    /// How many entries have a value.
    pub(super) fn values(&self) -> usize {
        if self.has_places { self.places.len() } else { self.pool.len() }
    }

    #[inline(always)]
    pub(super) fn value(&self, number: usize) -> &[u8] {
        self.pool.get(self.place(number))
    }

    #[inline]
    pub(super) fn place(&self, number: usize) -> usize {
        if self.has_places { self.places[number] as usize } else { number }
    }

    /// The places in the pool that `places` names, in ascending order.
    pub(super) fn used_places(&self) -> Vec<u32> {
        let mut is_used = vec![false; self.pool.len()];
        for &place in &self.places {
            is_used[place as usize] = true;
        }
        (0..is_used.len() as u32).filter(|&place| is_used[place as usize]).collect()
    }

    pub(super) fn add_full_rows(&mut self, rows: usize) {
        self.rows += rows;
        self.levels.push_full(rows);
    }

    /// Must come before the pool gets a value that is not the column's next.
    pub(super) fn spell_out_places(&mut self) {
        if !self.has_places {
            self.has_places = true;
            self.place_from(0);
        }
    }

    /// Makes the pool's values from `first` on the column's next values.
    pub(super) fn place_from(&mut self, first: usize) {
        if self.has_places {
            self.places.extend(first as u32..self.pool.len() as u32);
        }
    }

    /// Offsets take 32 bits, so nothing may be read from a column that fails this.
    pub(super) fn check_size(&self) -> Result<()> {
        check_size(self.levels.entries.max(self.pool.bytes.len()))
    }
}
