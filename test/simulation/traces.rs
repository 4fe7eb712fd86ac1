//! Seeded streams of flushes, three days long.

use std::f64::consts::TAU;

use fastrand::Rng;
use lake_compactor::model::size::MB;

pub const MINUTE: u64 = 60;
pub const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;
const LENGTH: u64 = 3 * DAY;

#[derive(Clone, Copy, Debug, Default)]
pub struct Flush {
    pub second: u64,
    pub partition: usize,
    pub bytes: u64,
    /// The share of its rows that replace earlier ones.
    pub updates: f64,
}

pub struct Trace {
    pub name: &'static str,
    /// In order of time.
    pub flushes: Vec<Flush>,
    pub seconds: u64,
}

pub fn all(seed: u64) -> [Trace; 6] {
    type Source = fn(&mut Rng) -> Vec<Flush>;
    let sources: [(_, Source); 6] = [
        ("steady", steady),
        ("bursty", bursty),
        ("daily cycle", daily_cycle),
        ("going quiet", going_quiet),
        ("late data", late_data),
        ("upserts", upserts),
    ];
    sources.map(|(name, source)| {
        let mut flushes = source(&mut Rng::with_seed(seed));
        flushes.retain(|flush| flush.second < LENGTH);
        flushes.sort_by_key(|flush| flush.second);
        Trace { name, flushes, seconds: LENGTH }
    })
}

/// 0.5 MB every minute.
fn steady(_: &mut Rng) -> Vec<Flush> {
    every(MINUTE).map(|second| Flush { second, bytes: MB / 2, ..Flush::default() }).collect()
}

/// Bursts of 20 to 200 flushes about 15 seconds apart, between lulls of two hours on average.
fn bursty(random: &mut Rng) -> Vec<Flush> {
    let (mut flushes, mut second) = (Vec::new(), 0);
    while second < LENGTH {
        for _ in 0..random.u32(20..=200) {
            second += wait(random, 15);
            flushes.push(flush(random, second, 0));
        }
        second += wait(random, 2 * HOUR);
    }
    flushes
}

/// From two flushes a minute at noon to one in twenty minutes at midnight, at random times.
fn daily_cycle(random: &mut Rng) -> Vec<Flush> {
    let mut flushes = Vec::new();
    for second in every(1) {
        let daylight = (1.0 - (TAU * second as f64 / DAY as f64).cos()) / 2.0;
        if random.f64() < (0.05 + 1.95 * daylight * daylight) / MINUTE as f64 {
            flushes.push(flush(random, second, 0));
        }
    }
    flushes
}

/// A flush every minute, to a partition that is written for two to ten hours and never again.
fn going_quiet(random: &mut Rng) -> Vec<Flush> {
    let (mut flushes, mut partition, mut end) = (Vec::new(), 0, 6 * HOUR);
    for second in every(MINUTE) {
        if second >= end {
            (partition, end) = (partition + 1, end + random.u64(2 * HOUR..10 * HOUR));
        }
        flushes.push(flush(random, second, partition));
    }
    flushes
}

/// A flush every minute to a partition of six hours. One in five also brings a tenth as much, six hours late on average.
fn late_data(random: &mut Rng) -> Vec<Flush> {
    let mut flushes = Vec::new();
    for second in every(MINUTE) {
        let punctual = flush(random, second, (second / (6 * HOUR)) as usize);
        flushes.push(punctual);
        if random.u32(..5) == 0 {
            flushes.push(Flush { second: second + wait(random, 6 * HOUR), bytes: punctual.bytes / 10, ..punctual });
        }
    }
    flushes
}

/// A flush every minute, in which three rows in ten replace earlier ones.
fn upserts(random: &mut Rng) -> Vec<Flush> {
    every(MINUTE).map(|second| Flush { updates: 0.3, ..flush(random, second, 0) }).collect()
}

fn every(seconds: u64) -> impl Iterator<Item = u64> {
    (0..LENGTH).step_by(seconds as usize)
}

fn flush(random: &mut Rng, second: u64, partition: usize) -> Flush {
    Flush { second, partition, bytes: random.u64(MB / 4..MB * 3 / 4), updates: 0.0 }
}

/// The time to the next event of a Poisson process.
fn wait(random: &mut Rng, mean: u64) -> u64 {
    (-(1.0 - random.f64()).ln() * mean as f64) as u64
}
