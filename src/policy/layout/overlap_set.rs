//! Overlapping files that would be rewritten together: what that would gain, and the part of them that fits a budget.
//!
//! Such a step takes files whose bounds are alike, and leaves narrower ones. The next call measures again, so no state
//! is kept between steps, and enough of them reach the layout that one big group would.

use super::coverage::{Coverage, Share};
use crate::model::{Candidate, Group, Run};

/// Files whose key ranges overlap, with the forecast of rewriting them together.
pub struct OverlapSet {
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

impl OverlapSet {
    pub fn empty(coverage: &Coverage, target: u64) -> Self {
        let hulls = vec![None; coverage.key_count()];
        let widths = vec![0.0; coverage.key_count()];
        Self { files: Vec::new(), bytes: 0, target, hulls, widths, common_run: None }
    }

    pub fn of(files: &[Candidate], coverage: &Coverage, positions: &[usize], target: u64) -> Self {
        let mut set = Self::empty(coverage, target);
        for &position in positions {
            set.add(position, &files[position], coverage);
        }
        set
    }

    pub fn add(&mut self, position: usize, file: &Candidate, coverage: &Coverage) {
        if self.files.is_empty() {
            self.common_run = file.run;
        } else if self.common_run != file.run {
            self.common_run = None;
        }
        self.files.push(position);
        self.bytes += file.weight;
        for key in 0..coverage.key_count() {
            if let Some(share) = coverage.share(position, key) {
                self.widths[key] += share.width();
                self.hulls[key] = Some(self.hulls[key].map_or(share, |hull| hull.hull(share)));
            }
        }
    }

    /// The least share of the partition's rows that covers all its files on a key.
    pub fn hull(&self, key: usize) -> Option<Share> {
        self.hulls[key]
    }

    /// The share of the partition's rows that lie within the set's bounds on a key.
    pub fn extent(&self, key: usize) -> f64 {
        self.hulls[key].map_or(0.0, Share::width)
    }

    /// How many files it would become.
    pub fn outputs(&self) -> usize {
        self.bytes.div_ceil(self.target).max(1) as usize
    }

    /// For each key, what the outputs will add to the overlap.
    ///
    /// They are tiles with sides as equal as can be. A key on which the set is narrower than a side is not cut.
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

    /// The gain, as a share of what the set adds to the overlap now.
    pub fn relative_gain(&self) -> f64 {
        self.gain() / self.widths.iter().sum::<f64>().max(f64::MIN_POSITIVE)
    }

    /// Turns the partition's avoidable overlap on each key into what it will be once the set is rewritten.
    pub fn apply_to(&self, overlaps: &mut [f64]) {
        for (key, after) in self.widths_after().into_iter().enumerate() {
            overlaps[key] += after - self.widths[key];
        }
    }
}

/// What a row's id and snapshot add to it when it leaves the order of its insertion.
const HISTORY_BYTES_PER_ROW: u64 = 4;
/// So many files are tried as the centre of a step.
const CENTRES: usize = 48;
/// A step must take this share off what its files add to the overlap.
const LEAST_GAIN: f64 = 0.02;
/// Gains are forecasts, and on odd keys each step may promise one and bring none. So rows take part in no more steps
/// in a row than this.
const MOST_STEPS: u32 = 32;

/// The bytes that a file's rows are expected to take in the outputs of a group that reorganizes.
pub fn bytes_when_arranged(file: &Candidate, group: &Group) -> u64 {
    let history = if file.run.is_some() { 0 } else { file.rows * HISTORY_BYTES_PER_ROW };
    file.weight_in(group.kind) + history
}

/// The count of steps for the outputs' mark: one more than the lowest among the inputs. So every step raises the
/// count of the rows that had the lowest, and `MOST_STEPS` ends them. New rows bring it down again.
pub fn steps_after(files: &[Candidate], positions: &[usize]) -> u32 {
    let counts = positions.iter().map(|&position| files[position].run.map_or(0, |run| run.steps));
    counts.min().unwrap_or(0).saturating_add(1)
}

/// The files of the step that gains most within `most_bytes`. `None` where no step gains anything.
///
/// The least that can be done is chosen even if it is too large, so that the call can say what budget it needs.
pub fn cut_to_step(files: &[Candidate], coverage: &Coverage, group: &Group, most_bytes: u64) -> Option<Vec<usize>> {
    if group.files.len() == 1 || files[group.files[0]].misplaced {
        return Some(first_that_fit(files, group, &group.files, 1, most_bytes));
    }
    if coverage.overlap().is_none() {
        // Without bounds nothing tells which files of two runs belong together, so a step only sorts new files.
        let new: Vec<usize> = group.files.iter().copied().filter(|&file| files[file].run.is_none()).collect();
        return if new.len() > 1 { Some(first_that_fit(files, group, &new, 2, most_bytes)) } else { None };
    }
    let mut best_gain = 0.0;
    let mut best = None;
    for &centre in group.files.iter().step_by(group.files.len().div_ceil(CENTRES)) {
        let mut by_distance: Vec<(f64, usize)> =
            group.files.iter().map(|&file| (distance(coverage, centre, file), file)).collect();
        by_distance.sort_by(|one, other| one.0.total_cmp(&other.0));
        let nearest: Vec<usize> = by_distance.into_iter().map(|(_, file)| file).collect();

        let mut set = OverlapSet::empty(coverage, group.target);
        let affordable = first_that_fit(files, group, &nearest, 2, most_bytes);
        let mut best_length = None;
        for &file in &affordable {
            set.add(file, &files[file], coverage);
            if set.gain() > best_gain && set.relative_gain() >= LEAST_GAIN {
                best_length = Some(set.files.len());
                best_gain = set.gain();
            }
        }
        if let Some(length) = best_length {
            best = Some(affordable[..length].to_vec());
        }
    }
    let mut step = best?;
    if steps_after(files, &step) > MOST_STEPS {
        return None;
    }
    step.sort_unstable();
    Some(step)
}

fn first_that_fit(files: &[Candidate], group: &Group, order: &[usize], fewest: usize, most_bytes: u64) -> Vec<usize> {
    let mut chosen = Vec::new();
    let mut bytes = 0;
    for &file in order {
        bytes += bytes_when_arranged(&files[file], group);
        if bytes > most_bytes && chosen.len() >= fewest {
            break;
        }
        chosen.push(file);
    }
    chosen
}

/// How unlike the bounds of two files are.
fn distance(coverage: &Coverage, one: usize, other: usize) -> f64 {
    let mut distance = 0.0;
    for key in 0..coverage.key_count() {
        distance += match (coverage.share(one, key), coverage.share(other, key)) {
            (Some(one), Some(other)) => (one.from - other.from).abs() + (one.to - other.to).abs(),
            (None, None) => 0.0,
            _ => 1.0,
        };
    }
    distance
}
