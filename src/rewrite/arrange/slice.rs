//! Assigns the rows of a block to slices, and sorts the rows of one slice in memory.

use std::collections::BTreeMap;
use std::ops::Range;

use super::decoded_rows::DecodedRows;
use super::key_bytes::{KeyBytes, QuickKey};
use super::key_order::sorted_numbers;
use super::key_scan::{Origin, Rank};
use super::order::{Placement, Start};
use super::row_keys::RowKeys;
use super::spill_buffer::{BufferedPart, Part, SpillBuffer};
use crate::model::Result;
use crate::parquet::Pick;

/// All rows between two borders.
pub struct Slice {
    /// Each with its block's number.
    pub(super) parts: Vec<(u32, Part)>,
    pub(super) start: Start,
}

/// A slice's rows in order, cut into row groups.
pub struct SortedSlice {
    parts: Vec<BufferedPart>,
    /// Its rows in order. A pick's source is one of `sources`.
    pub picks: Vec<Pick>,
    pub row_groups: Vec<PickedGroup>,
}

/// The picks that make one row group.
pub struct PickedGroup {
    pub picks: Range<usize>,
    pub placement: Placement,
}

impl SortedSlice {
    /// The decoded rows that the picks point into.
    pub fn sources(&self) -> Vec<&DecodedRows> {
        self.parts.iter().map(|part| &part.block.rows).collect()
    }
}

impl Slice {
    pub(super) fn sort(
        mut self,
        spill_buffer: &SpillBuffer,
        row_keys: &RowKeys,
        row_group_rows: usize,
    ) -> Result<SortedSlice> {
        // The sort is stable, so rows with equal keys keep the order that they had in the inputs.
        self.parts.sort_by_key(|(block, _)| *block);
        let mut parts = Vec::with_capacity(self.parts.len());
        let mut buffer = Vec::new();
        for (_, part) in self.parts {
            parts.push(spill_buffer.take(part, &mut buffer)?);
        }
        let rows: usize = parts.iter().map(|part| part.rows.len()).sum();
        let mut keys = KeyBytes::default();
        let mut unsorted = Vec::with_capacity(rows);
        for (source, part) in (0..).zip(&parts) {
            if source == 1 {
                keys.reserve(rows - unsorted.len());
            }
            row_keys.append(&part.block.rows, &part.rows, &mut keys);
            unsorted.extend(part.rows.iter().map(|&row| Pick { source, row }));
        }
        let order = sorted_numbers(&keys);
        let section_at = |place: usize| row_keys.section_of(keys.get(order[place]));
        let mut row_groups = Vec::new();
        let mut first = 0;
        while first < order.len() {
            let section = section_at(first);
            let rows = order[first..].partition_point(|&number| row_keys.section_of(keys.get(number)) == section);
            let even_rows = rows.div_ceil(rows.div_ceil(row_group_rows));
            let start = if first == 0 { self.start } else { Start::Anywhere };
            row_groups.push(PickedGroup { picks: first..first + even_rows, placement: Placement { section, start } });
            first += even_rows;
        }
        let picks = order.iter().map(|&number| unsorted[number]).collect();
        Ok(SortedSlice { parts, picks, row_groups })
    }
}

/// For each slice that gets any, its rows in the order that they have in the block.
type RowsBySlice = BTreeMap<usize, Vec<u32>>;

/// Finds the slice of each row of a block.
pub struct SliceAssigner<'a> {
    rows: &'a DecodedRows,
    row_keys: &'a RowKeys,
    block: u32,
    /// The lowest rank of each slice but the first.
    borders: Vec<(QuickKey<&'a [u8]>, Origin)>,
}

impl<'a> SliceAssigner<'a> {
    pub fn new(rows: &'a DecodedRows, row_keys: &'a RowKeys, block: u32, borders: &'a [Rank]) -> Self {
        let borders = borders.iter().map(|border| (QuickKey::new(&border.key[..]), border.origin)).collect();
        Self { rows, row_keys, block, borders }
    }

    pub fn row_by_row(&self) -> RowsBySlice {
        let mut lists = vec![Vec::new(); self.borders.len() + 1];
        let keys = self.row_keys.of_all(self.rows);
        for row in 0..keys.count() as u32 {
            lists[self.slice_of(row, keys.quick(row as usize))].push(row);
        }
        lists.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()).collect()
    }

    /// Within rows that are in order, a search finds where each slice ends, so most rows need no key.
    pub fn of_ascents(&self, ascents: &[Range<u32>]) -> RowsBySlice {
        let mut by_slice = RowsBySlice::new();
        for ascent in ascents {
            let mut first = ascent.start;
            while first < ascent.end {
                let slice = self.slice_of_row(first);
                let end = self.end_of_slice(slice, first + 1..ascent.end);
                by_slice.entry(slice).or_default().extend(first..end);
                first = end;
            }
        }
        by_slice
    }

    /// The first of these ascending rows that lies in a later slice, or their end.
    fn end_of_slice(&self, slice: usize, mut rows: Range<u32>) -> u32 {
        while !rows.is_empty() {
            let middle = rows.start.midpoint(rows.end);
            if self.slice_of_row(middle) == slice {
                rows.start = middle + 1;
            } else {
                rows.end = middle;
            }
        }
        rows.start
    }

    fn slice_of_row(&self, row: u32) -> usize {
        let mut key = KeyBytes::default();
        self.row_keys.append(self.rows, &[row], &mut key);
        self.slice_of(row, key.quick(0))
    }

    fn slice_of(&self, row: u32, key: QuickKey<&[u8]>) -> usize {
        let origin = Origin { block: self.block, row };
        self.borders.partition_point(|border| *border <= (key, origin))
    }
}
