//! The bloom filter of a chunk whose values are all in its dictionary.

use parquet::basic::Type as Physical;
use parquet::bloom_filter::Sbbf;

use crate::model::{Error, Result};
use crate::parquet::cursor::word;
use crate::parquet::encoding::Values;
use crate::parquet::leaf::Leaf;

/// The share of wrong hits that DuckDB sizes its bloom filters for.
const FALSE_POSITIVES: f64 = 0.01;

pub fn bloom_filter(leaf: Leaf, values: &Values) -> Result<Vec<u8>> {
    let failed = |error| Error::Internal(format!("a bloom filter: {error}"));
    let mut filter = Sbbf::new_with_ndv_fpp(values.len() as u64, FALSE_POSITIVES).map_err(failed)?;
    for value in values.iter() {
        filter.insert(value);
        // A reader probes with the bits of its constant, but SQL holds both zeros equal, and all NaNs.
        if leaf.physical == Physical::FLOAT && has_twins(f32::from_bits(word(value) as u32).into()) {
            for twin in [0.0, -0.0, f32::NAN] {
                filter.insert(&twin);
            }
        }
        if leaf.physical == Physical::DOUBLE && has_twins(f64::from_bits(word(value))) {
            for twin in [0.0, -0.0, f64::NAN] {
                filter.insert(&twin);
            }
        }
    }
    let mut bytes = Vec::new();
    filter.write(&mut bytes).map_err(failed)?;
    Ok(bytes)
}

fn has_twins(number: f64) -> bool {
    number == 0.0 || number.is_nan()
}
