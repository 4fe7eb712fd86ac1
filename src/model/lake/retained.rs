//! The snapshots that have not expired, and what they see.

use std::collections::BTreeSet;

use crate::model::SnapshotId;

/// A lake's retained snapshots. Pins and thinning leave holes among them, so the oldest does not tell what is seen.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RetainedSnapshots {
    /// Ascending, with a hole between any two.
    ranges: Vec<SnapshotRange>,
}

/// Snapshots without a hole among them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SnapshotRange {
    pub first: SnapshotId,
    pub last: SnapshotId,
}

impl RetainedSnapshots {
    /// The ranges are ascending, and do not overlap.
    pub fn new(ascending: impl IntoIterator<Item = SnapshotRange>) -> Self {
        let mut ranges: Vec<SnapshotRange> = Vec::new();
        for range in ascending {
            match ranges.last_mut() {
                Some(previous) if previous.last.0 + 1 == range.first.0 => previous.last = range.last,
                _ => ranges.push(range),
            }
        }
        Self { ranges }
    }

    pub fn count(&self) -> u64 {
        self.ranges.iter().map(|range| range.last.0.abs_diff(range.first.0) + 1).sum()
    }

    pub fn oldest(&self) -> SnapshotId {
        self.ranges.first().map(|range| range.first).unwrap_or_default()
    }

    pub fn contains(&self, snapshot: SnapshotId) -> bool {
        self.ranges_from(snapshot).first().is_some_and(|range| range.first <= snapshot)
    }

    /// The first snapshot that can see what began at this one. Those that are yet to come count as retained.
    pub fn first_from(&self, snapshot: SnapshotId) -> SnapshotId {
        self.ranges_from(snapshot).first().map_or(snapshot, |range| range.first.max(snapshot))
    }

    /// Whether a snapshot reads what began at `begin` and ended at `end`.
    pub fn reads(&self, begin: SnapshotId, end: SnapshotId) -> bool {
        self.first_from(begin) < end
    }

    /// As `reads`, or the change feed of the snapshot that ended it reports it.
    pub fn reads_or_reports(&self, begin: SnapshotId, end: SnapshotId) -> bool {
        self.first_from(begin) <= end
    }

    /// From this snapshot on, ascending.
    pub fn iter_from(&self, snapshot: SnapshotId) -> impl Iterator<Item = SnapshotId> {
        let ranges = self.ranges_from(snapshot).iter();
        ranges.flat_map(move |range| range.first.max(snapshot).0..=range.last.0).map(SnapshotId)
    }

    /// What is left once the snapshots before `limit` have expired, but for the spared ones.
    pub fn after_expiry(&self, limit: SnapshotId, spared: &BTreeSet<SnapshotId>) -> Self {
        let spared = spared.range(..limit).filter(|&&snapshot| self.contains(snapshot));
        let spared = spared.map(|&snapshot| SnapshotRange { first: snapshot, last: snapshot });
        let later = self.ranges_from(limit).iter();
        Self::new(spared.chain(later.map(|range| SnapshotRange { first: range.first.max(limit), last: range.last })))
    }

    fn ranges_from(&self, snapshot: SnapshotId) -> &[SnapshotRange] {
        &self.ranges[self.ranges.partition_point(|range| range.last < snapshot)..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_sets_answer_as_the_list_of_their_snapshots_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut some = || -> BTreeSet<_> { (0..20).filter(|_| random.bool()).chain([20]).map(SnapshotId).collect() };
        for limit in (0..200).map(|round| SnapshotId(round % 21)) {
            let (before, spared) = (some(), some());
            let retained = RetainedSnapshots::new(before.iter().map(|&id| SnapshotRange { first: id, last: id }));
            let retained = retained.after_expiry(limit, &spared);
            let listed: Vec<_> = before.into_iter().filter(|id| *id >= limit || spared.contains(id)).collect();
            assert_eq!(retained.iter_from(SnapshotId(0)).collect::<Vec<_>>(), listed);
            assert_eq!(retained.count(), listed.len() as u64);
            for (begin, end) in
                (0..=20).flat_map(|end| (0..=end).map(move |begin| (SnapshotId(begin), SnapshotId(end))))
            {
                assert_eq!(retained.reads(begin, end), listed.iter().any(|id| (begin..end).contains(id)));
                assert_eq!(retained.reads_or_reports(begin, end), listed.iter().any(|id| (begin..=end).contains(id)));
            }
        }
    }
}
