//! The dictionary of a chunk that is being built.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use parquet::basic::Type as Physical;
use parquet::bloom_filter::Sbbf;

use super::page::{Page, PageKind, encoding};
use super::values::{Values, word};
use super::{Codecs, Leaf, rle};
use crate::model::{Error, Result};

/// The share of wrong hits that DuckDB sizes its bloom filters for.
const FALSE_POSITIVES: f64 = 0.01;

pub struct Dictionary {
    pub values: Values,
    /// A key and an index for each value. The key is the value where that fits, and else its hash.
    table: HashTable<(u64, u32)>,
    hasher: RandomState,
}

impl Dictionary {
    pub fn new(width: usize, expected: usize) -> Self {
        Self { values: Values::new(width), table: HashTable::with_capacity(expected), hasher: RandomState::default() }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// The value's index, after adding it if it is new.
    #[inline]
    pub fn intern(&mut self, value: &[u8]) -> u32 {
        let Self { values, table, hasher } = self;
        let fits = (1..=8).contains(&values.width);
        let key = if fits { word(value) } else { hasher.hash_one(value) };
        let hash = hasher.hash_one(key);
        if let Some(found) = table.find(hash, |entry| entry.0 == key && (fits || values.get(entry.1 as usize) == value))
        {
            return found.1;
        }
        let index = table.len() as u32;
        table.insert_unique(hash, (key, index), |entry| hasher.hash_one(entry.0));
        values.push(value);
        index
    }

    /// The bits that an index takes.
    pub fn index_width(&self) -> u8 {
        rle::bit_width(self.len().saturating_sub(1) as u32).max(1)
    }

    pub fn page(&self, codecs: &mut Codecs) -> Result<Page> {
        codecs.page(PageKind::Dictionary, self.len(), encoding::PLAIN, &self.values.bytes)
    }
}

pub fn bloom_filter(leaf: Leaf, values: &Values) -> Result<Vec<u8>> {
    let failed = |error| Error::Internal(format!("a bloom filter: {error}"));
    let mut filter = Sbbf::new_with_ndv_fpp(values.len() as u64, FALSE_POSITIVES).map_err(failed)?;
    for value in values.iter() {
        filter.insert(value);
        // A reader probes with the bits of its constant, but SQL holds both zeros equal, and all NaNs.
        let (number, alike) = match leaf.physical {
            Physical::FLOAT => (f32::from_bits(word(value) as u32).into(), [0, 1 << 31, f32::NAN.to_bits().into()]),
            Physical::DOUBLE => (f64::from_bits(word(value)), [0, 1 << 63, f64::NAN.to_bits()]),
            _ => continue,
        };
        if number == 0.0 || number.is_nan() {
            alike.iter().for_each(|bits| filter.insert(&bits.to_le_bytes()[..leaf.width]));
        }
    }
    let mut bytes = Vec::new();
    filter.write(&mut bytes).map_err(failed)?;
    Ok(bytes)
}
