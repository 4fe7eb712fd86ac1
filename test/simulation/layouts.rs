//! The bounds that docs/reorganizing.md promises, on simulated keys.

use fastrand::Rng;
use lake_compactor::policy::Reorganize;
use lake_compactor::policy::layout::{Coverage, Layout, Majors};

use crate::keyed::{KeyedPartition, Row, bytes_of, stream};

const ROWS: usize = 200;

fn reorganize() -> Reorganize {
    Reorganize { layout: Layout { cluster_by: None, max_overlap: None, target: bytes_of(ROWS), majors: Majors::Never } }
}

fn full_files(count: usize, mut row: impl FnMut() -> Row) -> KeyedPartition {
    let mut partition = KeyedPartition::default();
    for _ in 0..count {
        partition.append((0..ROWS).map(|_| row()).collect(), 0);
    }
    partition
}

/// Calls until nothing is left to do, and gives the rewrites for each row.
fn finish(partition: &mut KeyedPartition, step_bytes: u64) -> f64 {
    let rows: u64 = partition.files.iter().map(|file| file.rows).sum();
    while partition.compact(&reorganize(), 0, step_bytes) {
        assert!(partition.rows_written as u64 <= 40 * rows, "the rewriting does not end");
    }
    partition.rows_written as f64 / rows as f64
}

#[test]
fn a_stream_of_random_keys_is_rewritten_at_most_6_times_and_has_a_key_in_at_most_half_of_the_files() {
    for targets in [20, 50] {
        let outcome = stream(1, targets, 1);
        assert!(outcome.rewrites <= 6.0 && outcome.peak_share <= 0.5, "{targets} targets: {outcome:?}");
        assert!(outcome.mean_share <= 1.0 / 3.0 && outcome.files <= 2 * targets, "{targets} targets: {outcome:?}");
    }
}

#[test]
fn one_call_clusters_by_two_keys_however_skewed_one_is() {
    let mut random = Rng::with_seed(1);
    for files in [4, 5, 7, 10, 16, 30, 64] {
        let mut partition = full_files(files, || vec![random.f64(), random.f64().powf(-3.0)]);
        assert_eq!(finish(&mut partition, u64::MAX), 1.0);
        let worst = partition.overlap(0).max(partition.overlap(1));
        assert!(worst <= 1.6 * (files as f64).sqrt(), "{files} files: {worst}");
    }
}

#[test]
fn steps_of_a_tenth_of_the_table_reach_the_layout_of_one_big_group() {
    let mut random = Rng::with_seed(2);
    let step_bytes = bytes_of(4 * ROWS) * 101 / 100;
    let mut one_key = full_files(40, || vec![random.f64()]);
    assert!(finish(&mut one_key, step_bytes) <= 4.0);
    assert!(one_key.overlap(0) <= 1.1);
    let mut two_keys = full_files(40, || vec![random.f64(), random.f64().powi(8)]);
    assert!(finish(&mut two_keys, step_bytes) <= 4.0);
    assert!(two_keys.overlap(0).max(two_keys.overlap(1)) <= 1.6 * 40_f64.sqrt());
}

#[test]
fn keys_of_few_values_come_to_an_end() {
    let mut random = Rng::with_seed(3);
    for _ in 0..60 {
        let counts: Vec<f64> = (0..random.usize(1..=3)).map(|_| random.u32(1..6).into()).collect();
        let skew = random.i32(1..12);
        let step_bytes = if random.bool() { u64::MAX } else { bytes_of(random.usize(2..6) * ROWS) * 101 / 100 };
        let files = random.usize(2..14);
        let mut row = || counts.iter().map(|count| (random.f64().powi(skew) * count).floor()).collect();
        let rewrites = finish(&mut full_files(files, &mut row), step_bytes);
        assert!(step_bytes < u64::MAX || rewrites <= 1.0, "{counts:?}: {rewrites}");
    }
}

#[test]
fn the_overlap_from_bounds_alone_is_within_a_tenth_of_the_counted_one() {
    let mut random = Rng::with_seed(4);
    for width in [1.0, 1.5, 4.0, 50.0] {
        let mut partition = KeyedPartition::default();
        for start in 0..20 {
            partition.append((0..ROWS).map(|_| vec![f64::from(start) + width * random.f64()]).collect(), 0);
        }
        let ratio = Coverage::of(&partition.files).overlap().unwrap() / partition.overlap(0);
        assert!((0.9..1.1).contains(&ratio), "{width}: {ratio}");
    }
}
