//! Files that would be rewritten together, and the forecast of what that does to the overlap.

use super::spread::{Share, Spread};
use crate::model::{Candidate, Run};

pub struct Pile {
    pub files: Vec<usize>,
    pub bytes: u64,
    target: u64,
    /// For each key, the least share that covers all files.
    hulls: Vec<Option<Share>>,
    /// For each key, the sum of the files' shares: what they add to the overlap now.
    widths: Vec<f64>,
    /// The run that all files are of, if there is one.
    common_run: Option<Run>,
}

impl Pile {
    pub fn empty(spread: &Spread, target: u64) -> Self {
        let hulls = vec![None; spread.key_count()];
        let widths = vec![0.0; spread.key_count()];
        Self { files: Vec::new(), bytes: 0, target, hulls, widths, common_run: None }
    }

    pub fn of(files: &[Candidate], spread: &Spread, positions: &[usize], target: u64) -> Self {
        let mut pile = Self::empty(spread, target);
        for &position in positions {
            pile.add(position, &files[position], spread);
        }
        pile
    }

    pub fn add(&mut self, position: usize, file: &Candidate, spread: &Spread) {
        if self.files.is_empty() {
            self.common_run = file.run;
        } else if self.common_run != file.run {
            self.common_run = None;
        }
        self.files.push(position);
        self.bytes += file.weight;
        for key in 0..spread.key_count() {
            if let Some(share) = spread.share(position, key) {
                self.widths[key] += share.width();
                self.hulls[key] = Some(self.hulls[key].map_or(share, |hull| hull.hull(share)));
            }
        }
    }

    pub fn hull(&self, key: usize) -> Option<Share> {
        self.hulls[key]
    }

    /// The share of the partition's rows that lie within the pile's bounds on a key.
    pub fn extent(&self, key: usize) -> f64 {
        self.hulls[key].map_or(0.0, Share::width)
    }

    pub fn outputs(&self) -> usize {
        self.bytes.div_ceil(self.target).max(1) as usize
    }

    /// For each key, what the outputs will add to the overlap.
    ///
    /// They are tiles with sides as equal as can be. A key on which the pile is narrower than a side is not cut.
    fn widths_after(&self) -> Vec<f64> {
        let outputs = self.outputs() as f64;
        let extents: Vec<f64> = (0..self.hulls.len()).map(|key| self.extent(key)).collect();
        let mut cut = extents.clone();
        cut.sort_unstable_by(|one, other| other.total_cmp(one));
        let mut side = 0.0;
        while let Some(&narrowest) = cut.last() {
            let volume: f64 = cut.iter().product();
            side = (volume / outputs).powf(1.0 / cut.len() as f64);
            if narrowest > side {
                break;
            }
            cut.pop();
        }
        extents.into_iter().map(|extent| outputs * extent.min(side)).collect()
    }

    /// By how much rewriting lowers the overlap, summed over the keys.
    pub fn gain(&self) -> f64 {
        if self.files.len() < 2 || self.common_run.is_some() {
            return 0.0;
        }
        self.widths.iter().sum::<f64>() - self.widths_after().iter().sum::<f64>()
    }

    pub fn gain_per_byte(&self) -> f64 {
        self.gain() / self.bytes.max(1) as f64
    }

    /// The gain, as a share of what the pile adds to the overlap now.
    pub fn relative_gain(&self) -> f64 {
        self.gain() / self.widths.iter().sum::<f64>().max(f64::MIN_POSITIVE)
    }

    /// Turns the partition's avoidable overlap on each key into what it will be once the pile is rewritten.
    pub fn apply_to(&self, overlaps: &mut [f64]) {
        for (key, after) in self.widths_after().into_iter().enumerate() {
            overlaps[key] += after - self.widths[key];
        }
    }
}
