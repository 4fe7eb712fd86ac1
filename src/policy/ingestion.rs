//! How a partition is being written to, as far as the commit times of its files tell.

use std::time::Duration;

use crate::model::{Candidate, Reason, Timestamp, span};

/// Older writes say little about the next one.
const MEMORY: Duration = Duration::from_secs(24 * 3600);
/// A partition is quiet once its silence is this many times its longest recent pause, within the limits below.
const PAUSES: u32 = 3;
const SOONEST_QUIET: Duration = Duration::from_secs(10 * 60);
const LATEST_QUIET: Duration = Duration::from_secs(2 * 24 * 3600);
/// Writes closer together than this are as good as simultaneous.
pub(super) const INSTANT: Duration = Duration::from_secs(1);

/// How fast a partition is written to, and whether more files are to be expected.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ingestion {
    /// The mean over the last day, or over the partition's life if that is shorter.
    pub bytes_per_second: f64,
    /// The time since the last write.
    pub silence: Duration,
    /// The silence after which no more files are expected.
    pub quiet_after: Duration,
}

impl Ingestion {
    pub fn of(files: &[Candidate], now: Timestamp) -> Self {
        let first = files.iter().map(|file| file.first_written).min().unwrap_or(now);
        let last = files.iter().map(|file| file.last_written).max().unwrap_or(now);
        let start = first.max(now.minus(MEMORY));
        // `sum` would give -0.0 for no files.
        let mut bytes = 0.0;
        for file in files {
            bytes += file.weight as f64 * share_since(file, start);
        }
        Self {
            bytes_per_second: bytes / now.since(start).max(INSTANT).as_secs_f64(),
            silence: now.since(last),
            quiet_after: (longest_pause(files, last.minus(MEMORY)) * PAUSES).clamp(SOONEST_QUIET, LATEST_QUIET),
        }
    }

    /// Whether no more files are expected.
    pub fn is_quiet(&self) -> bool {
        self.silence >= self.quiet_after
    }

    /// The earliest time at which the mere passing of time can make work due. `None` where it no longer can.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        if self.is_quiet() {
            return None;
        }
        // The adaptive policy asks for less growth as the silence lengthens, and a tenth more changes that little.
        let wait = (self.silence / 10).min(self.quiet_after - self.silence);
        Some(now.plus(wait))
    }

    pub(super) fn quiet_reason(&self) -> Reason {
        format!("the partition has gone quiet: nothing was written for {}", span::show(self.silence)).into()
    }
}

/// A merged file's rows are taken to have come evenly between its first and its last commit.
fn share_since(file: &Candidate, start: Timestamp) -> f64 {
    if file.first_written >= start {
        return 1.0;
    }
    let whole = file.last_written.since(file.first_written).max(INSTANT);
    file.last_written.since(start).div_duration_f64(whole)
}

/// The longest time that no file covers, of those that ended after `start`.
fn longest_pause(files: &[Candidate], start: Timestamp) -> Duration {
    let mut spans: Vec<_> = files.iter().map(|file| (file.first_written, file.last_written)).collect();
    spans.sort_unstable();
    let mut covered = spans.first().map_or(start, |&(first, _)| first);
    let mut longest = Duration::ZERO;
    for (first, last) in spans {
        if first >= start {
            longest = longest.max(first.since(covered));
        }
        covered = covered.max(last);
    }
    longest
}
