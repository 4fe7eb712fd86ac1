//! Times a commit so that it aborts no writer.
//!
//! A commit of ours aborts every DELETE, UPDATE and MERGE that is open on its tables. The likeliest moment for none to
//! be open is just after one has committed. So on a busy table we wait for that, and commit before the next is due.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::catalog::{Catalog, Pause};
use crate::model::{Cancel, Result, SnapshotId, TableId, Timestamp};

/// A table is busy once so many gaps between its writers' commits, in a row, were short enough to wait for.
const FEWEST_GAPS: usize = 4;
/// The share of a gap that we count on as a pause. A writer that is idle half the time leaves a little more.
const PAUSE_SHARE: f64 = 0.4;
/// So many of the latest gaps are compared with earlier ones, to foretell the next.
const GAPS_COMPARED: usize = 4;
/// After this many pauses that were too short for the commit, it takes the next one however long it needs.
/// With fewer, more writers are aborted. With more, their files pile up meanwhile.
const MOST_MISSED_PAUSES: usize = 12;
const POLLS_IN_A_GAP: u32 = 30;
const SHORTEST_POLL: Duration = Duration::from_millis(1);
const LONGEST_POLL: Duration = Duration::from_millis(100);

/// The habits of the writers of one table.
#[derive(Debug, Default)]
struct CommitIntervals {
    /// Between their latest commits, oldest first.
    gaps: Vec<Duration>,
    latest: Option<Timestamp>,
}

impl CommitIntervals {
    /// A gap that we would not wait for ends the writers' spell of work.
    fn add(&mut self, time: Timestamp, longest_wait: Duration) {
        match self.latest.replace(time).map(|before| time.since(before)) {
            Some(gap) if gap < longest_wait => self.gaps.push(gap),
            _ => self.gaps.clear(),
        }
    }

    fn mean_gap(&self) -> Duration {
        self.gaps.iter().sum::<Duration>() / self.gaps.len().max(1) as u32
    }

    /// A snapshot is dated at the start of its transaction, so a steady writer can seem silent for two gaps.
    fn is_busy(&self, now: Timestamp) -> bool {
        let longest_gap = self.gaps.iter().max().copied().unwrap_or_default();
        let silence = now.since(self.latest.unwrap_or_default());
        self.gaps.len() >= FEWEST_GAPS && silence < longest_gap * 2
    }

    /// The gap that followed when the gaps before it were most like the latest ones. So a writer that works in bursts
    /// is met at the end of a burst.
    fn next_gap(&self) -> Duration {
        let compared = GAPS_COMPARED.min(self.gaps.len() / 2);
        let latest = &self.gaps[self.gaps.len() - compared..];
        let unlikeness = |earlier: &&[Duration]| -> Duration {
            earlier.iter().zip(latest).map(|(then, now)| then.abs_diff(*now)).sum()
        };
        let most_alike = self.gaps.windows(compared + 1).min_by_key(unlikeness);
        most_alike.map_or(Duration::ZERO, |gaps| gaps[compared])
    }

    /// How long the pause after the latest commit should be, unless that commit is in the middle of a burst.
    fn pause(&self) -> Option<Duration> {
        let next_gap = self.next_gap();
        if next_gap < self.mean_gap() / 2 {
            return None;
        }
        let mut longer_gaps: Vec<_> = self.gaps.iter().copied().filter(|&gap| gap >= self.mean_gap() / 2).collect();
        longer_gaps.sort_unstable();
        // One slow statement among steady ones must not make us count on a long pause.
        let usual_gap = longer_gaps.get(longer_gaps.len() / 2).copied().unwrap_or_default();
        Some(next_gap.min(usual_gap).mul_f64(PAUSE_SHARE))
    }
}

/// Watches the writers of a lake, for the length of one batch's commits.
pub(super) struct WriterPauses<'a> {
    catalog: &'a Catalog,
    cancel: &'a Cancel,
    longest_wait: Duration,
    start: Instant,
    seen: Option<SnapshotId>,
    intervals_by_table: BTreeMap<TableId, CommitIntervals>,
    taken: BTreeMap<TableId, usize>,
    /// Each value of `Catalog::writers_connections` that was seen while waiting.
    connections: BTreeSet<u64>,
}

impl<'a> WriterPauses<'a> {
    /// All waits together end after `longest_wait`.
    pub fn watch(catalog: &'a Catalog, longest_wait: Duration, cancel: &'a Cancel) -> Result<Self> {
        let mut pauses = Self {
            catalog,
            cancel,
            longest_wait,
            start: Instant::now(),
            seen: None,
            intervals_by_table: BTreeMap::new(),
            taken: BTreeMap::new(),
            connections: BTreeSet::new(),
        };
        pauses.look()?;
        Ok(pauses)
    }

    pub fn is_busy(&self, table: TableId) -> bool {
        self.intervals_by_table.get(&table).is_some_and(|intervals| intervals.is_busy(Timestamp::now()))
    }

    /// Returns as a pause of the table's writers begins. With `None`, commit whenever ready: the writers have stopped,
    /// or waiting has not helped.
    pub fn next(&mut self, table: TableId) -> Result<Option<Pause>> {
        // A commit that came while we did not look may be long past.
        self.look()?;
        while self.start.elapsed() < self.longest_wait && self.is_busy(table) {
            let poll = self.intervals_by_table[&table].mean_gap() / POLLS_IN_A_GAP;
            let last_look = Instant::now();
            self.cancel.sleep(poll.clamp(SHORTEST_POLL, LONGEST_POLL))?;
            let has_committed = self.look()?.contains(&table);
            self.connections.extend(self.catalog.writers_connections()?);
            if has_committed && let Some(length) = self.intervals_by_table[&table].pause() {
                let pause = Pause { foretold_end: last_look + length, connections_at_rest: self.connections_at_rest() };
                let taken = self.taken.entry(table).or_default();
                *taken += 1;
                return Ok(if *taken > MOST_MISSED_PAUSES { None } else { Some(pause) });
            }
        }
        Ok(None)
    }

    /// The fewest that were seen. While all looks have found the same number, that may be the number at work.
    fn connections_at_rest(&self) -> Option<u64> {
        if self.connections.len() < 2 { None } else { self.connections.first().copied() }
    }

    /// Gives the tables whose writers have committed since the last look.
    fn look(&mut self) -> Result<Vec<TableId>> {
        let recent = self.catalog.recent_deletes(self.seen, self.cancel)?;
        self.seen = Some(recent.seen);
        for commit in &recent.commits {
            self.intervals_by_table.entry(commit.table).or_default().add(commit.time, self.longest_wait);
        }
        Ok(recent.commits.iter().map(|commit| commit.table).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn intervals(gaps_in_ms: &[u64]) -> CommitIntervals {
        let mut intervals = CommitIntervals::default();
        let mut time = Timestamp(0);
        for &gap in [0].iter().chain(gaps_in_ms) {
            time = time.plus(Duration::from_millis(gap));
            intervals.add(time, Duration::from_secs(3));
        }
        intervals
    }

    fn is_busy_after(gaps_in_ms: &[u64], silence_in_ms: u64) -> bool {
        let intervals = intervals(gaps_in_ms);
        intervals.is_busy(intervals.latest.unwrap().plus(Duration::from_millis(silence_in_ms)))
    }

    #[test]
    fn a_table_is_busy_only_during_a_spell_of_frequent_deletes() {
        assert!(is_busy_after(&[100; 4], 150));
        assert!(!is_busy_after(&[100; 4], 250));
        assert!(!is_busy_after(&[100; 3], 0));
        assert!(!is_busy_after(&[100, 100, 100, 100, 5000, 100], 0));
    }

    #[test]
    fn a_steady_writer_pauses_after_each_commit() {
        assert_eq!(intervals(&[100; 6]).pause(), Some(Duration::from_millis(40)));
    }

    #[test]
    fn a_writer_that_works_in_bursts_pauses_only_after_the_last_commit_of_one() {
        let bursts = [20, 20, 500].repeat(4);
        let pauses: Vec<_> = (9..12).map(|gaps| intervals(&bursts[..gaps]).pause()).collect();
        assert_eq!(pauses, [None, None, Some(Duration::from_millis(200))]);
    }
}
