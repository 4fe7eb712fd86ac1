//! The levels and the values of one leaf column.

use std::ops::Range;

use crate::model::Result;
use crate::parquet::values::{Values, word};
use crate::parquet::{Bounds, Leaf, Summary};

/// One leaf column in memory. An *entry* is a value, a NULL or an empty list; a flat column has one in each row.
#[derive(Clone, Debug)]
pub struct Decoded {
    pub(super) leaf: Leaf,
    pub(super) rows: usize,
    pub(super) entries: usize,
    /// One for each entry, or none in a flat column.
    pub(super) repetition: Vec<u8>,
    /// One for each entry, or none while every entry has a value.
    pub(super) definition: Vec<u8>,
    pub(super) pool: Values,
    /// The place in the pool of each value, so that what a dictionary held once is held once here too. Without
    /// `has_places`, the pool holds just the column's values, in their order.
    pub(super) places: Vec<u32>,
    pub(super) has_places: bool,
    /// Carries what cannot be computed from the values, which is the statistics of geometries.
    pub(super) sources: Summary,
    /// Where each row begins, and where the last one ends. See `index_rows`.
    pub(super) first_entries: Vec<u32>,
    pub(super) first_values: Vec<u32>,
}

impl Decoded {
    pub fn new(leaf: Leaf) -> Self {
        Self {
            leaf,
            rows: 0,
            entries: 0,
            repetition: Vec::new(),
            definition: Vec::new(),
            pool: Values::new(leaf.width),
            places: Vec::new(),
            has_places: false,
            sources: Summary::default(),
            first_entries: Vec::new(),
            first_values: Vec::new(),
        }
    }

    /// Drops all rows and begins a column, in the same memory.
    pub fn start(&mut self, leaf: Leaf) {
        self.leaf = leaf;
        self.rows = 0;
        self.entries = 0;
        self.repetition.clear();
        self.definition.clear();
        self.pool.reset(leaf.width);
        self.places.clear();
        self.has_places = false;
        self.sources = Summary::default();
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
        self.rows == 0
    }

    /// The bytes that it has allocated.
    pub fn memory(&self) -> usize {
        let numbers = self.places.capacity() + self.first_entries.capacity() + self.first_values.capacity();
        self.repetition.capacity() + self.definition.capacity() + self.pool.memory() + 4 * numbers
    }

    /// Gives back the memory that no row uses.
    pub fn shrink(&mut self) {
        self.repetition.shrink_to_fit();
        self.definition.shrink_to_fit();
        self.pool.shrink();
        self.places.shrink_to_fit();
    }

    /// Rows in which the whole top-level column is NULL.
    pub fn push_nulls(&mut self, rows: usize) {
        self.spell_out_definitions();
        self.rows += rows;
        self.entries += rows;
        self.definition.resize(self.entries, 0);
        if self.leaf.is_repeated() {
            self.repetition.resize(self.entries, 0);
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
        let first = self.pool.len();
        self.pool.bytes.reserve(8 * integers.size_hint().0);
        for integer in integers {
            self.pool.bytes.extend_from_slice(&integer.to_le_bytes());
        }
        self.place_from(first);
        self.add_full_rows(self.pool.len() - first);
    }

    /// The values of a flat column of 64-bit integers, if none is NULL.
    pub fn integers(&self) -> Option<impl Iterator<Item = i64>> {
        let values = (0..self.values()).map(|number| word(self.value(number)) as i64);
        (self.values() == self.entries).then_some(values)
    }

    /// Visits each row of a flat column. A value is in its plain encoding, without a length; a boolean is one byte.
    #[inline]
    pub fn for_each_value<'a>(&'a self, mut visit: impl FnMut(usize, Option<&'a [u8]>)) {
        let mut next = 0;
        for row in 0..self.rows {
            if self.definition.get(row).is_some_and(|&level| level != self.leaf.max_definition) {
                visit(row, None);
            } else {
                visit(row, Some(self.value(next)));
                next += 1;
            }
        }
    }

    /// The value in one row of a flat column, after `index_rows`.
    #[inline]
    pub fn value_in(&self, row: usize) -> Option<&[u8]> {
        let values = self.values_of(row..row + 1);
        (!values.is_empty()).then(|| self.value(values.start))
    }

    /// Prepares access by row. It must be called again after rows were added.
    pub fn index_rows(&mut self) {
        self.first_entries.clear();
        self.first_values.clear();
        if self.leaf.is_repeated() {
            self.first_entries.reserve_exact(self.rows + 1);
            for (entry, &level) in self.repetition.iter().enumerate() {
                if level == 0 {
                    self.first_entries.push(entry as u32);
                }
            }
            self.first_entries.push(self.entries as u32);
        }
        if self.values() < self.entries {
            self.first_values.reserve_exact(self.rows + 1);
            let mut values = 0;
            for (entry, &level) in self.definition.iter().enumerate() {
                if self.repetition.get(entry).is_none_or(|&level| level == 0) {
                    self.first_values.push(values);
                }
                values += u32::from(level == self.leaf.max_definition);
            }
            self.first_values.push(values);
        }
    }

    pub(super) fn is_indexed(&self) -> bool {
        let has_entries = !self.leaf.is_repeated() || self.first_entries.len() == self.rows + 1;
        let has_values = self.values() == self.entries || self.first_values.len() == self.rows + 1;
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

    #[inline]
    pub(super) fn value(&self, number: usize) -> &[u8] {
        self.pool.get(if self.has_places { self.places[number] as usize } else { number })
    }

    /// Counts entries that all have a value.
    pub(super) fn add_full_entries(&mut self, entries: usize) {
        self.entries += entries;
        if !self.definition.is_empty() {
            self.definition.resize(self.entries, self.leaf.max_definition);
        }
    }

    pub(super) fn add_full_rows(&mut self, rows: usize) {
        self.rows += rows;
        self.add_full_entries(rows);
    }

    /// Must come before the first entry without a value.
    pub(super) fn spell_out_definitions(&mut self) {
        self.definition.resize(self.entries, self.leaf.max_definition);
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

    /// Notes that rows come from a chunk or a column with this summary.
    pub(super) fn note_source(&mut self, source: &Summary) {
        if source.geometry.is_some() || self.sources.geometry.is_some() {
            self.sources.add(self.leaf.order, source);
        } else if source.bounds != Bounds::Empty {
            self.sources.bounds = Bounds::Unknown;
        }
    }

    /// Offsets take 32 bits, so nothing may be read from a column that fails this.
    pub(super) fn check_size(&self) -> Result<()> {
        Values::check_size(self.entries.max(self.pool.bytes.len()))
    }
}
