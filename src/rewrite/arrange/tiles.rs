//! Cuts the space of several keys into slabs, so that the outputs become tiles of it.
//!
//! The rows are cut by the first key into slabs, and each of those by the next key, up to the last but one. A slab's
//! rows are then sorted by the last key, and fill as many files as they need. Cuts go by rank, so that skew does no
//! harm, and lie between values, so that no two slabs share one. With n files and two keys, a value of either key
//! then lies within the bounds of about √n files.

use super::decoded_rows::DecodedRows;
use super::key_bytes::{KeyBytes, KeyPart, QuickKey};

/// So many rows' values stay in the processor's cache.
const BATCH_ROWS: usize = 1024;

/// A sampled row: its encoded value of each key.
pub type Point = Vec<Vec<u8>>;

/// The borders between the slabs of a clustering.
pub struct Tiles {
    parts: Vec<KeyPart>,
    root: Region,
    slabs: u32,
}

enum Region {
    Slab(u32),
    /// Each border is the lowest value of the region after it.
    Cut {
        borders: Vec<QuickKey<Vec<u8>>>,
        regions: Vec<Region>,
    },
}

impl Tiles {
    /// `extents` has one entry for each part, and `files` is how many outputs are expected.
    pub fn new(parts: Vec<KeyPart>, extents: &[f64], mut sample: Vec<Point>, files: f64) -> Self {
        let mut cutter = Cutter { extents, points_per_file: sample.len() as f64 / files, slabs: 0 };
        let root = cutter.cut(&mut sample, 0);
        Self { parts, root, slabs: cutter.slabs }
    }

    pub fn slabs(&self) -> usize {
        self.slabs as usize
    }

    /// The slab of each of these rows.
    pub fn slabs_of(&self, rows: &DecodedRows, which: &[u32]) -> Vec<u32> {
        let cutting_keys = &self.parts[..self.parts.len() - 1];
        let mut slabs = Vec::with_capacity(which.len());
        for batch in which.chunks(BATCH_ROWS) {
            let values_by_key: Vec<_> = cutting_keys.iter().map(|part| values_of(part, rows, batch)).collect();
            slabs.extend((0..batch.len()).map(|number| self.root.slab_of(&values_by_key, number)));
        }
        slabs
    }
}

fn values_of(part: &KeyPart, rows: &DecodedRows, which: &[u32]) -> KeyBytes {
    let mut values = KeyBytes::default();
    for &row in which {
        part.append(rows, row as usize, &mut values.bytes);
        values.end_key();
    }
    values
}

impl Region {
    /// `values_by_key` begins with the key that cuts this region, and `number` says which of its values is meant.
    fn slab_of(&self, values_by_key: &[KeyBytes], number: usize) -> u32 {
        match self {
            Self::Slab(slab) => *slab,
            Self::Cut { borders, regions } => {
                let value = values_by_key[0].quick(number);
                let borders_passed = borders.partition_point(|border| border.borrowed() <= value);
                regions[borders_passed].slab_of(&values_by_key[1..], number)
            }
        }
    }
}

struct Cutter<'a> {
    extents: &'a [f64],
    points_per_file: f64,
    slabs: u32,
}

impl Cutter<'_> {
    /// Cuts a region by one key, and its parts by the later ones.
    fn cut(&mut self, points: &mut [Point], key: usize) -> Region {
        let files = (points.len() as f64 / self.points_per_file).round().max(1.0);
        if key + 1 == self.extents.len() || files < 2.0 {
            self.slabs += 1;
            return Region::Slab(self.slabs - 1);
        }
        points.sort_by(|a, b| a[key].cmp(&b[key]));
        let mut borders = Vec::new();
        let mut regions = Vec::new();
        let mut start = 0;
        for end in ends_of_parts(points, key, files as usize, self.parts_for(key, files)) {
            if start > 0 {
                borders.push(QuickKey::new(points[start][key].clone()));
            }
            regions.push(self.cut(&mut points[start..end], key + 1));
            start = end;
        }
        Region::Cut { borders, regions }
    }

    /// How many parts a key is cut into. The keys from it on make `files` tiles, each key in proportion to its extent.
    fn parts_for(&self, key: usize, files: f64) -> usize {
        let extents: Vec<f64> = self.extents[key..].iter().map(|extent| extent.clamp(1e-9, 1.0)).collect();
        let parts_per_extent = (files / extents.iter().product::<f64>()).powf(1.0 / extents.len() as f64);
        (extents[0] * parts_per_extent).round().clamp(1.0, files) as usize
    }
}

/// Where the parts of sorted points end. Each part is meant to fill whole files, and its end moves to the nearest
/// change of value. A frequent value can so take the place of several parts.
fn ends_of_parts(points: &[Point], key: usize, files: usize, parts: usize) -> Vec<usize> {
    let mut ends = Vec::new();
    for part in 1..parts {
        let files_before = (part * files).div_ceil(parts);
        let wanted = (points.len() * files_before / files).min(points.len() - 1);
        let value = &points[wanted][key];
        let value_start = points.partition_point(|point| point[key] < *value);
        let value_end = points.partition_point(|point| point[key] <= *value);
        let end = if wanted - value_start <= value_end - wanted { value_start } else { value_end };
        let half_a_file = points.len() / files / 2;
        let start = ends.last().copied().unwrap_or(0);
        if end > start + half_a_file && end + half_a_file < points.len() {
            ends.push(end);
        }
    }
    ends.push(points.len());
    ends
}
