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

    /// All from this one on.
    pub fn since(oldest: SnapshotId) -> Self {
        Self::new([SnapshotRange { first: oldest, last: SnapshotId(i64::MAX) }])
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

    /// The expired snapshots around this one, if it has expired and an earlier one has not.
    pub fn hole_at(&self, snapshot: SnapshotId) -> Option<SnapshotRange> {
        let (earlier, later) = self.ranges.split_at(self.ranges.len() - self.ranges_from(snapshot).len());
        let (before, after) = (earlier.last()?.last, later.first()?.first);
        (snapshot < after).then_some(SnapshotRange { first: SnapshotId(before.0 + 1), last: SnapshotId(after.0 - 1) })
    }

    /// The oldest of these snapshots that a later look does not find.
    pub fn first_expired_in(&self, later: &Self) -> Option<SnapshotId> {
        self.ranges.iter().find_map(|range| match later.ranges_from(range.first).first() {
            Some(kept) if kept.first <= range.first => (kept.last < range.last).then(|| SnapshotId(kept.last.0 + 1)),
            _ => Some(range.first),
        })
    }

    /// The oldest of the latest `count` snapshots.
    pub fn first_of_latest(&self, count: u64) -> SnapshotId {
        let mut left = count.max(1);
        for range in self.ranges.iter().rev() {
            let length = range.last.0.abs_diff(range.first.0) + 1;
            if left <= length {
                return SnapshotId(range.last.0 + 1 - left as i64);
            }
            left -= length;
        }
        self.oldest()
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
            let (earlier, retained) = (&retained, retained.after_expiry(limit, &spared));
            let (listed, gone): (Vec<_>, Vec<_>) =
                before.into_iter().partition(|id| *id >= limit || spared.contains(id));
            assert_eq!(earlier.first_expired_in(&retained), gone.first().copied());
            assert_eq!(retained.first_of_latest(5), listed[listed.len().saturating_sub(5)]);
            assert_eq!(retained.hole_at(limit).is_some(), limit > listed[0] && !listed.contains(&limit));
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
