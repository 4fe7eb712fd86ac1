//! Shares the rows of a bundle out among the slices of its tangle.

use std::collections::BTreeMap;
use std::ops::Range;

use super::decoded_rows::DecodedRows;
use super::key_bytes::{KeyBytes, QuickKey};
use super::row_keys::RowKeys;
use super::survey::{Origin, Rank};

/// For each slice that gets any, its rows in the order that they have in the bundle.
type RowsBySlice = BTreeMap<usize, Vec<u32>>;

pub struct Sharing<'a> {
    rows: &'a DecodedRows,
    row_keys: &'a RowKeys,
    bundle: u32,
    /// The lowest rank of each slice but the first.
    borders: Vec<(QuickKey<&'a [u8]>, Origin)>,
}

impl<'a> Sharing<'a> {
    pub fn new(rows: &'a DecodedRows, row_keys: &'a RowKeys, bundle: u32, borders: &'a [Rank]) -> Self {
        let borders = borders.iter().map(|border| (QuickKey::new(&border.key[..]), border.origin)).collect();
        Self { rows, row_keys, bundle, borders }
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
        let origin = Origin { bundle: self.bundle, row };
        self.borders.partition_point(|border| *border <= (key, origin))
    }
}
