//! The dictionary of a chunk that is being built.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::rle;
use super::values::Values;
use crate::parquet::cursor::word;

/// Marks a key that is a hash. In any other key of a byte array, the top byte is the length.
const HASHED: u64 = 1 << 63;

struct Bucket {
    /// The value itself where that fits, and else its hash.
    key: u64,
    index: u32,
}

pub struct Dictionary {
    pub values: Values,
    table: HashTable<Bucket>,
    hasher: RandomState,
}

impl Dictionary {
    pub fn new(width: usize, expected: usize) -> Self {
        Self { values: Values::new(width), table: HashTable::with_capacity(expected), hasher: RandomState::default() }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// The bits that an index takes.
    pub fn index_width(&self) -> u8 {
        rle::bit_width(self.len().saturating_sub(1) as u32).max(1)
    }

    /// Appends the index of each of these values of `source`, and adds those that are new.
    pub fn intern(&mut self, source: &Values, places: impl Iterator<Item = usize>, indices: &mut Vec<u32>) {
        match source.width {
            0 => indices.extend(places.map(|place| self.intern_byte_array(source, place))),
            4 => self.intern_words::<4>(source, places, indices),
            8 => self.intern_words::<8>(source, places, indices),
            _ => indices.extend(places.map(|place| self.intern_hashed(source.get(place)))),
        }
    }

    fn intern_words<const WIDTH: usize>(
        &mut self,
        source: &Values,
        places: impl Iterator<Item = usize>,
        indices: &mut Vec<u32>,
    ) {
        let values = source.bytes.as_chunks::<WIDTH>().0;
        indices.extend(places.map(|place| self.intern_keyed(word(&values[place]), &values[place])));
    }

    #[inline(always)]
    fn intern_byte_array(&mut self, source: &Values, place: usize) -> u32 {
        let value = source.get(place);
        if value.len() >= 8 {
            return self.intern_hashed(value);
        }
        self.intern_keyed(source.first_bytes(place) | (value.len() as u64) << 56, value)
    }

    /// For a value that no other shares its key with.
    #[inline(always)]
    fn intern_keyed(&mut self, key: u64, value: &[u8]) -> u32 {
        match self.table.find(self.hasher.hash_one(key), |slot| slot.key == key) {
            Some(slot) => slot.index,
            None => self.add(key, value),
        }
    }

    #[inline]
    fn intern_hashed(&mut self, value: &[u8]) -> u32 {
        let key = self.hasher.hash_one(value) | HASHED;
        let is_same = |slot: &Bucket| slot.key == key && self.values.get(slot.index as usize) == value;
        match self.table.find(self.hasher.hash_one(key), is_same) {
            Some(slot) => slot.index,
            None => self.add(key, value),
        }
    }

    #[inline(never)]
    fn add(&mut self, key: u64, value: &[u8]) -> u32 {
        let index = self.table.len() as u32;
        let hasher = &self.hasher;
        self.table.insert_unique(hasher.hash_one(key), Bucket { key, index }, |slot| hasher.hash_one(slot.key));
        self.values.push(value);
        index
    }
}
