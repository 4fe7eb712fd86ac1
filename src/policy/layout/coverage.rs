//! Measures each file by the share of the partition's rows that lie within its bounds.
//!
//! The sum of these shares is the overlap: the mean number of files whose bounds hold a row's value. The catalog does
//! not say where in its bounds a file's rows lie, so they are taken to lie evenly.

use std::collections::HashMap;

use crate::model::{Candidate, KeyRange, Run};

/// A part of the partition's rows in the order of one key. All of them are from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    pub from: f64,
    pub to: f64,
}

impl Share {
    const WHOLE: Self = Self { from: 0.0, to: 1.0 };

    pub fn width(self) -> f64 {
        self.to - self.from
    }

    /// The least share that covers both.
    pub fn hull(self, other: Self) -> Self {
        Self { from: self.from.min(other.from), to: self.to.max(other.to) }
    }
}

/// For each key, the share of the partition's rows that lies within each file's bounds.
pub struct Coverage {
    keys: Vec<KeyCoverage>,
}

struct KeyCoverage {
    /// One for each file, and `None` where it has no value of the key.
    ///
    /// Files that only meet at a value, or that hold nothing but the same value, have shares that do not overlap.
    /// No rewriting could part them, so counting them would have them rewritten for ever.
    shares: Vec<Option<Share>>,
    /// As a filter meets it, with those files counted. `None` where no file has bounds.
    overlap: Option<f64>,
}

impl Coverage {
    pub fn of(files: &[Candidate]) -> Self {
        let key_count = files.first().map_or(0, |file| file.ranges.len());
        Self { keys: (0..key_count).map(|key| KeyCoverage::of(files, key)).collect() }
    }

    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    /// `None` where the file has no value of the key.
    pub fn share(&self, file: usize, key: usize) -> Option<Share> {
        self.keys[key].shares[file]
    }

    /// The overlap on the key that has the most. `None` where no key has bounds.
    pub fn overlap(&self) -> Option<f64> {
        self.keys.iter().filter_map(|key| key.overlap).reduce(f64::max)
    }

    /// The overlap after rewriting has brought the avoidable overlap of each key to these figures.
    pub fn overlap_after(&self, avoidable: &[f64]) -> Option<f64> {
        let mut worst = None;
        for (key, avoidable_after) in self.keys.iter().zip(avoidable) {
            if let Some(overlap) = key.overlap {
                let after = overlap - key.avoidable_overlap() + avoidable_after;
                worst = Some(after.max(worst.unwrap_or(1.0)));
            }
        }
        worst
    }

    /// The overlap, less what no rewriting could remove. Policies steer by it.
    pub fn avoidable_overlap_by_key(&self) -> Vec<f64> {
        self.keys.iter().map(KeyCoverage::avoidable_overlap).collect()
    }

    pub fn avoidable_overlap(&self) -> f64 {
        self.keys.iter().map(KeyCoverage::avoidable_overlap).fold(1.0, f64::max)
    }
}

impl KeyCoverage {
    fn of(files: &[Candidate], key: usize) -> Self {
        let Some(axis) = Axis::of(files, key) else { return Self::by_runs(files, key) };
        // Where the next file that holds only this point's value begins.
        let mut next_at_point = axis.below.clone();
        let mut shares = Vec::with_capacity(files.len());
        let mut overlap = 0.0;
        for file in files {
            let share = match file.ranges[key] {
                KeyRange::Empty => None,
                KeyRange::Unknown => {
                    overlap += 1.0;
                    // Rewriting has not given it bounds, and would not do so the next time.
                    if file.run.is_some() { None } else { Some(Share::WHOLE) }
                }
                KeyRange::Between { low, high } => {
                    let low = axis.point_of(low);
                    let high = axis.point_of(high);
                    overlap += axis.up_to[high] - axis.below[low];
                    if low < high {
                        Some(Share { from: axis.up_to[low], to: axis.below[high] })
                    } else {
                        let from = next_at_point[low];
                        next_at_point[low] += rows_of(file) / axis.rows;
                        Some(Share { from, to: next_at_point[low] })
                    }
                }
            };
            shares.push(share);
        }
        Self { shares, overlap: Some(f64::max(overlap, 1.0)) }
    }

    /// Without any bounds, each run is taken to span the whole key, with its files side by side.
    fn by_runs(files: &[Candidate], key: usize) -> Self {
        let rows_of_runs = rows_of_runs(files);
        let mut next_in_run = HashMap::<Run, f64>::new();
        let mut shares = Vec::with_capacity(files.len());
        for file in files {
            let share = match file.run {
                _ if file.ranges[key] == KeyRange::Empty => None,
                None => Some(Share::WHOLE),
                Some(run) => {
                    let next = next_in_run.entry(run).or_default();
                    let from = *next;
                    *next += rows_of(file) / rows_of_runs[&run];
                    Some(Share { from, to: *next })
                }
            };
            shares.push(share);
        }
        Self { shares, overlap: None }
    }

    fn avoidable_overlap(&self) -> f64 {
        self.shares.iter().flatten().map(|share| share.width()).sum()
    }
}

/// At least one, so that it can be divided by.
pub fn rows_of(file: &Candidate) -> f64 {
    file.rows.max(1) as f64
}

pub fn rows_of_runs(files: &[Candidate]) -> HashMap<Run, f64> {
    let mut rows = HashMap::new();
    for file in files {
        if let Some(run) = file.run {
            *rows.entry(run).or_default() += rows_of(file);
        }
    }
    rows
}

/// How the rows of all files with bounds are distributed over one key.
struct Axis {
    /// Every bound, ascending.
    points: Vec<f64>,
    /// For each point, the share of the rows that lie below it.
    below: Vec<f64>,
    /// For each point, the share of the rows that lie below it or on it.
    up_to: Vec<f64>,
    rows: f64,
}

impl Axis {
    /// `None` where no file has bounds.
    fn of(files: &[Candidate], key: usize) -> Option<Self> {
        let mut points = Vec::new();
        let mut rows = 0.0;
        for file in files {
            if let KeyRange::Between { low, high } = file.ranges[key] {
                points.extend([low, high]);
                rows += rows_of(file);
            }
        }
        if points.is_empty() {
            return None;
        }
        points.sort_unstable_by(f64::total_cmp);
        points.dedup();
        let mut axis = Self { points, below: Vec::new(), up_to: Vec::new(), rows };
        axis.distribute(files, key);
        Some(axis)
    }

    fn distribute(&mut self, files: &[Candidate], key: usize) {
        let mut rows_on_point = vec![0.0; self.points.len()];
        // By how much the rows for each unit of the key rise at each point.
        let mut density_change = vec![0.0; self.points.len()];
        for file in files {
            let KeyRange::Between { low, high } = file.ranges[key] else { continue };
            if low == high {
                rows_on_point[self.point_of(low)] += rows_of(file);
            } else {
                let density = rows_of(file) / (high - low);
                density_change[self.point_of(low)] += density;
                density_change[self.point_of(high)] -= density;
            }
        }
        let mut rows_so_far = 0.0;
        let mut density = 0.0;
        for (number, point) in self.points.iter().enumerate() {
            self.below.push(rows_so_far / self.rows);
            rows_so_far += rows_on_point[number];
            self.up_to.push(rows_so_far / self.rows);
            density += density_change[number];
            if let Some(next) = self.points.get(number + 1) {
                rows_so_far += f64::max(density, 0.0) * (next - point);
            }
        }
    }

    fn point_of(&self, bound: f64) -> usize {
        self.points.partition_point(|&point| point < bound)
    }
}
