//! A partition whose files hold real keys, so that the overlap that a policy leaves can be counted.

use std::time::Duration;

use fastrand::Rng;
use lake_compactor::model::{Candidate, FileId, Group, KeyRange, Run, Stated, Timestamp};
use lake_compactor::policy::layout::{Coverage, OverlapSet, cut_to_step, steps_after};
use lake_compactor::policy::{ConfiguredPolicy, Policy};

const ROW_BYTES: u64 = 1000;

/// One value for each key.
pub type Row = Vec<f64>;

#[derive(Default)]
pub struct KeyedPartition {
    pub files: Vec<Candidate>,
    rows: Vec<Vec<Row>>,
    runs: i64,
    pub rows_written: usize,
}

pub fn bytes_of(rows: usize) -> u64 {
    rows as u64 * ROW_BYTES
}

fn at(second: u64) -> Timestamp {
    Timestamp::default().plus(Duration::from_secs(second))
}

impl KeyedPartition {
    pub fn append(&mut self, rows: Vec<Row>, second: u64) {
        self.add(rows, at(second), at(second), None);
    }

    fn add(&mut self, rows: Vec<Row>, first_written: Timestamp, last_written: Timestamp, run: Option<Run>) {
        let range = |key: usize| {
            let values = || rows.iter().map(|row| row[key]);
            KeyRange::Between { low: values().fold(f64::MAX, f64::min), high: values().fold(f64::MIN, f64::max) }
        };
        self.files.push(Candidate {
            size: bytes_of(rows.len()),
            weight: bytes_of(rows.len()),
            rows: rows.len() as u64,
            ranges: (0..rows[0].len()).map(range).collect(),
            first_written,
            last_written,
            run,
            ..Candidate::default()
        });
        self.rows.push(rows);
    }

    /// Plans and carries out one round, with no group over `step_bytes`. It says whether anything was rewritten.
    pub fn compact(&mut self, policy: &dyn Policy, second: u64, step_bytes: u64) -> bool {
        let coverage = Coverage::of(&self.files);
        let mut groups = Vec::new();
        for group in policy.plan(&self.files, at(second)).groups {
            let bytes: u64 = group.files.iter().map(|&file| self.files[file].weight).sum();
            if bytes <= step_bytes {
                groups.push(group);
            } else if let Some(files) = cut_to_step(&self.files, &coverage, &group, step_bytes) {
                groups.push(Group { files, ..group });
            }
        }
        for group in &groups {
            self.rewrite(group, &coverage);
        }
        let mut is_live = self.rows.iter().map(|rows| !rows.is_empty());
        self.files.retain(|_| is_live.next() == Some(true));
        self.rows.retain(|rows| !rows.is_empty());
        !groups.is_empty()
    }

    fn rewrite(&mut self, group: &Group, coverage: &Coverage) {
        let rows: Vec<Row> = group.files.iter().flat_map(|&file| std::mem::take(&mut self.rows[file])).collect();
        let first_written = group.files.iter().map(|&file| self.files[file].first_written).min().unwrap_or_default();
        let last_written = group.files.iter().map(|&file| self.files[file].last_written).max().unwrap_or_default();
        self.rows_written += rows.len();
        self.runs += 1;
        let run = Run { first_input: FileId(self.runs), layout: 0, steps: steps_after(&self.files, &group.files) };
        let set = OverlapSet::of(&self.files, coverage, &group.files, group.target);
        let extents: Vec<f64> = (0..coverage.key_count()).map(|key| set.extent(key).max(1e-9)).collect();
        let outputs = bytes_of(rows.len()).div_ceil(group.target) as usize;
        for tile in tiles(rows, outputs, &extents, 0) {
            self.add(tile, first_written, last_written, group.reorganizes.then_some(run));
        }
    }

    /// The mean number of files whose bounds hold a row's value.
    pub fn overlap(&self, key: usize) -> f64 {
        let mut values: Vec<f64> = self.rows.iter().flatten().map(|row| row[key]).collect();
        values.sort_unstable_by(f64::total_cmp);
        let mut held = 0;
        for file in &self.files {
            if let KeyRange::Between { low, high } = file.ranges[key] {
                held += values.partition_point(|&value| value <= high) - values.partition_point(|&value| value < low);
            }
        }
        held as f64 / values.len() as f64
    }
}

/// Cuts rows into slabs by one key, and each slab by the next.
fn tiles(mut rows: Vec<Row>, outputs: usize, extents: &[f64], key: usize) -> Vec<Vec<Row>> {
    if outputs == 1 {
        return vec![rows];
    }
    rows.sort_unstable_by(|one, other| one[key].total_cmp(&other[key]));
    let left = &extents[key..];
    let side = (left.iter().product::<f64>() / outputs as f64).powf(1.0 / left.len() as f64);
    let slabs = ((extents[key] / side).round() as usize).clamp(1, outputs);
    let mut all = Vec::new();
    for slab in 0..slabs {
        let first = slab * outputs / slabs;
        let end = (slab + 1) * outputs / slabs;
        let slab_rows = rows[first * rows.len() / outputs..end * rows.len() / outputs].to_vec();
        all.extend(tiles(slab_rows, end - first, extents, key + 1));
    }
    all
}

#[derive(Debug)]
pub struct StreamOutcome {
    /// Rows rewritten for each row flushed.
    pub rewrites: f64,
    pub files: usize,
    /// The share of the files that hold a key: its mean and its peak over the stream's second half.
    pub mean_share: f64,
    pub peak_share: f64,
}

/// 400 flushes of random keys, with a call after each. They add up to `targets` target sizes.
#[expect(clippy::expect_used, reason = "the simulator's settings are fixed")]
pub fn stream(keys: usize, targets: usize, seed: u64) -> StreamOutcome {
    const FLUSHES: usize = 400;
    const ROWS: usize = 40;
    let target_file_size = Some(bytes_of(FLUSHES * ROWS / targets));
    let settings = Stated { reorganize: Some(true), target_file_size, ..Stated::default() };
    let policy = ConfiguredPolicy::new(&settings.or_defaults()).expect("valid settings").policy;
    let mut random = Rng::with_seed(seed);
    let mut partition = KeyedPartition::default();
    let mut shares = Vec::new();
    for second in 0..FLUSHES as u64 {
        partition.append((0..ROWS).map(|_| (0..keys).map(|_| random.f64()).collect()).collect(), second);
        while partition.compact(policy.as_ref(), second, u64::MAX) {}
        if second >= FLUSHES as u64 / 2 && second % 7 == 0 {
            let worst = (0..keys).map(|key| partition.overlap(key)).fold(0.0, f64::max);
            shares.push(worst / partition.files.len() as f64);
        }
    }
    StreamOutcome {
        rewrites: partition.rows_written as f64 / (FLUSHES * ROWS) as f64,
        files: partition.files.len(),
        mean_share: shares.iter().sum::<f64>() / shares.len() as f64,
        peak_share: shares.iter().copied().fold(0.0, f64::max),
    }
}
