//! Takes rows from other decoded columns, in any order.

use std::ops::Range;

use super::column::Decoded;
use crate::model::{Error, Result};

/// A row, or within this file a value, of one of several columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pick {
    pub source: u32,
    pub row: u32,
}

/// Picks that follow each other in one source.
struct Streak {
    source: usize,
    rows: Range<usize>,
}

fn streaks(picks: &[Pick]) -> impl Iterator<Item = Streak> {
    picks.chunk_by(|a, b| a.source == b.source && a.row + 1 == b.row).map(|run| {
        let first = run[0].row as usize;
        Streak { source: run[0].source as usize, rows: first..first + run.len() }
    })
}

impl Decoded {
    /// Appends these rows in this order. The sources are of this column's leaf, and have had `index_rows`.
    pub fn push_picked(&mut self, sources: &[&Decoded], picks: &[Pick]) -> Result<()> {
        if !sources.iter().all(|source| source.is_indexed()) {
            return Err(Error::Internal("rows were picked from a column without an index".into()));
        }
        let has_nulls = sources.iter().any(|source| source.values() < source.levels.entries);
        if has_nulls || self.leaf.is_repeated() {
            let values = self.pick_levels(sources, picks);
            self.pick_values(sources, &values);
        } else {
            self.add_full_rows(picks.len());
            self.pick_values(sources, picks);
        }
        self.check_size()
    }

    /// Appends the levels of the rows, and gives their values.
    fn pick_levels(&mut self, sources: &[&Decoded], picks: &[Pick]) -> Vec<Pick> {
        let full = self.leaf.max_definition;
        let mut values = Vec::with_capacity(picks.len());
        self.levels.spell_out_definitions();
        if self.leaf.is_repeated() {
            for Streak { source: number, rows } in streaks(picks) {
                let source = sources[number];
                let entries = source.entries_of(rows.clone());
                self.levels.repetition.extend_from_slice(&source.levels.repetition[entries.clone()]);
                match source.levels.definition.get(entries) {
                    Some(levels) => self.levels.definition.extend_from_slice(levels),
                    None => self.levels.definition.resize(self.levels.repetition.len(), full),
                }
                values.extend(source.values_of(rows).map(|value| Pick { source: number as u32, row: value as u32 }));
            }
        } else {
            self.levels.definition.reserve(picks.len());
            for pick in picks {
                let source = sources[pick.source as usize];
                let level = source.levels.definition.get(pick.row as usize).copied().unwrap_or(full);
                self.levels.definition.push(level);
                if level == full {
                    let row = source.first_values.get(pick.row as usize).copied().unwrap_or(pick.row);
                    values.push(Pick { source: pick.source, row });
                }
            }
        }
        self.rows += picks.len();
        self.levels.entries = self.levels.definition.len();
        values
    }

    fn pick_values(&mut self, sources: &[&Decoded], values: &[Pick]) {
        if sources.iter().any(|source| source.has_places) {
            return self.pick_places(sources, values);
        }
        let first = self.pool.len();
        match self.leaf.width {
            0 => {
                let pools: Vec<_> = sources.iter().map(|source| &source.pool).collect();
                self.pool.push_byte_arrays(values.iter().map(|pick| (pools[pick.source as usize], pick.row as usize)));
            }
            1 => self.pick_fixed::<1>(sources, values),
            4 => self.pick_fixed::<4>(sources, values),
            8 => self.pick_fixed::<8>(sources, values),
            16 => self.pick_fixed::<16>(sources, values),
            _ => {
                for streak in streaks(values) {
                    self.pool.push_range(&sources[streak.source].pool, streak.rows);
                }
            }
        }
        self.place_from(first);
    }

    fn pick_fixed<const WIDTH: usize>(&mut self, sources: &[&Decoded], values: &[Pick]) {
        let pools: Vec<&[[u8; WIDTH]]> = sources.iter().map(|source| source.pool.bytes.as_chunks().0).collect();
        let start = self.pool.bytes.len();
        self.pool.bytes.resize(start + values.len() * WIDTH, 0);
        for (slot, pick) in self.pool.bytes[start..].as_chunks_mut().0.iter_mut().zip(values) {
            *slot = pools[pick.source as usize][pick.row as usize];
        }
    }

    /// Copies a value of a source's pool once, however often it is picked.
    fn pick_places(&mut self, sources: &[&Decoded], values: &[Pick]) {
        self.spell_out_places();
        // Few picks from a large pool seldom meet, and remembering them would cost as much as the pool is large.
        let largest_remembered = 16 * values.len() / sources.len();
        let is_remembered = |source: &Decoded| source.has_places && source.pool.len() <= largest_remembered;
        // For each value of a pool, one more than its place here, or zero.
        let pooled = |source: &Decoded| if is_remembered(source) { source.pool.len() } else { 0 };
        let mut known: Vec<Vec<u32>> = sources.iter().map(|source| vec![0; pooled(source)]).collect();
        // The places are fetched in a loop of their own, so that the processor waits for many at once.
        let first = self.places.len();
        self.places.extend(
            values
                .iter()
                .map(|pick| sources[pick.source as usize].places.get(pick.row as usize).copied().unwrap_or(pick.row)),
        );
        for (place, pick) in self.places[first..].iter_mut().zip(values) {
            let slot = known[pick.source as usize].get_mut(*place as usize);
            if let Some(&mut after @ 1..) = slot {
                *place = after - 1;
                continue;
            }
            self.pool.push(sources[pick.source as usize].pool.get(*place as usize));
            *place = self.pool.len() as u32 - 1;
            if let Some(slot) = slot {
                *slot = *place + 1;
            }
        }
    }
}
