//! Deleted rows in compressed bitmaps, so that millions of them take little memory.

use std::collections::BTreeMap;
use std::ops::Range;

use roaring::RoaringTreemap;

use crate::model::{Delete, SnapshotId};

/// `iter` spells out the deletes among so many positions at a time.
const WINDOW: u64 = 1 << 17;

/// Positions, each with the first snapshot that no longer sees its row.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeletedRows {
    all: RoaringTreemap,
    /// No set is empty, and no position is in two.
    by_snapshot: BTreeMap<SnapshotId, RoaringTreemap>,
}

impl DeletedRows {
    /// A position that stands under several snapshots was deleted at the earliest.
    pub fn from_sets(mut by_snapshot: BTreeMap<SnapshotId, RoaringTreemap>) -> Self {
        let mut all = RoaringTreemap::new();
        for positions in by_snapshot.values_mut() {
            *positions -= &all;
            all |= &*positions;
        }
        by_snapshot.retain(|_, positions| !positions.is_empty());
        Self { all, by_snapshot }
    }

    /// A row that is deleted already keeps its snapshot.
    pub fn insert(&mut self, delete: Delete) {
        if self.all.insert(delete.position) {
            self.by_snapshot.entry(delete.snapshot).or_default().insert(delete.position);
        }
    }

    /// Deletes all that is left of a file's rows.
    pub fn delete_rest(&mut self, rows: u64, snapshot: SnapshotId) {
        let mut rest = RoaringTreemap::new();
        rest.insert_range(0..rows);
        rest -= &self.all;
        if !rest.is_empty() {
            self.all |= &rest;
            *self.by_snapshot.entry(snapshot).or_default() |= rest;
        }
    }

    /// Dates these rows at a snapshot, whenever they were deleted before.
    pub fn redate(&mut self, positions: &RoaringTreemap, snapshot: SnapshotId) {
        if !positions.is_empty() {
            self.remove(positions);
            self.all |= positions;
            *self.by_snapshot.entry(snapshot).or_default() |= positions;
        }
    }

    pub fn positions(&self) -> &RoaringTreemap {
        &self.all
    }

    pub fn count(&self) -> u64 {
        self.all.len()
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn first_snapshot(&self) -> Option<SnapshotId> {
        self.by_snapshot.keys().next().copied()
    }

    pub fn last_snapshot(&self) -> Option<SnapshotId> {
        self.by_snapshot.keys().next_back().copied()
    }

    /// Takes out the rows that were deleted before a snapshot, and gives their positions.
    pub fn take_before(&mut self, snapshot: SnapshotId) -> RoaringTreemap {
        let mut taken = RoaringTreemap::new();
        while let Some(earliest) = self.by_snapshot.first_entry().filter(|entry| *entry.key() < snapshot) {
            taken |= earliest.remove();
        }
        self.all -= &taken;
        taken
    }

    pub fn remove(&mut self, positions: &RoaringTreemap) {
        self.all -= positions;
        self.by_snapshot.retain(|_, own| {
            *own -= positions;
            !own.is_empty()
        });
    }

    /// By position.
    pub fn within(&self, range: Range<u64>) -> Vec<Delete> {
        let mut deletes = Vec::new();
        for (&snapshot, positions) in &self.by_snapshot {
            deletes.extend(positions_within(positions, range.clone()).map(|position| Delete { position, snapshot }));
        }
        deletes.sort();
        deletes
    }

    /// By position.
    pub fn iter(&self) -> impl Iterator<Item = Delete> {
        let next_window = |start: &u64| positions_within(&self.all, start.checked_add(WINDOW)?..u64::MAX).next();
        let windows = std::iter::successors(self.all.min(), next_window);
        windows.flat_map(|start| self.within(start..start.saturating_add(WINDOW)))
    }

    /// The deletes of rows that have moved. `moves` gives each one's new position by its old one.
    pub fn moved(&self, moves: &foldhash::HashMap<u64, u64>) -> Vec<Delete> {
        let old_positions: RoaringTreemap = moves.keys().copied().collect();
        let mut deletes = Vec::with_capacity(moves.len());
        for (&snapshot, positions) in &self.by_snapshot {
            deletes.extend((positions & &old_positions).iter().map(|old| Delete { position: moves[&old], snapshot }));
        }
        deletes.sort_unstable();
        deletes
    }
}

impl Extend<Delete> for DeletedRows {
    fn extend<I: IntoIterator<Item = Delete>>(&mut self, deletes: I) {
        for delete in deletes {
            self.insert(delete);
        }
    }
}

pub fn positions_within(positions: &RoaringTreemap, range: Range<u64>) -> impl Iterator<Item = u64> {
    // The set's own `advance_to` skips too much where no position shares the upper half of its argument.
    let from_start = positions.bitmaps().flat_map(move |(upper_half, lower_halves)| {
        let base = u64::from(upper_half) << 32;
        let first = u32::try_from(range.start.saturating_sub(base)).ok();
        first.into_iter().flat_map(|first| lower_halves.range(first..)).map(move |lower| base | u64::from(lower))
    });
    from_start.take_while(move |&position| position < range.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_deletes_come_back_in_order_each_with_its_earliest_snapshot() {
        let mut random = fastrand::Rng::with_seed(1);
        for span in [50, 500_000, 1 << 40] {
            let mut sets = BTreeMap::<SnapshotId, RoaringTreemap>::new();
            let mut expected = Vec::new();
            for _ in 0..300 {
                let delete = Delete { position: random.u64(..span), snapshot: SnapshotId(random.i64(0..9)) };
                sets.entry(delete.snapshot).or_default().insert(delete.position);
                expected.push(delete);
            }
            expected.sort();
            expected.dedup_by_key(|delete| delete.position);
            let mut deleted = DeletedRows::from_sets(sets);
            assert_eq!(deleted.iter().collect::<Vec<_>>(), expected);

            let middle = span / 3..span / 2;
            let within: Vec<_> = expected.iter().copied().filter(|delete| middle.contains(&delete.position)).collect();
            assert_eq!(deleted.within(middle), within);

            let taken = deleted.take_before(SnapshotId(4));
            let (early, late): (Vec<_>, Vec<_>) = expected.iter().partition(|delete| delete.snapshot.0 < 4);
            assert!(taken.iter().eq(early.iter().map(|delete: &Delete| delete.position)));
            assert_eq!(deleted.iter().collect::<Vec<_>>(), late);
        }
    }
}
