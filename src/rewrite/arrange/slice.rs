//! Sorts the rows of one slice in memory.

use std::ops::Range;

use super::decoded_rows::DecodedRows;
use super::key_bytes::KeyBytes;
use super::placement::{Placement, Start};
use super::row_keys::RowKeys;
use super::shelf::{HeldPart, Part, Shelf};
use crate::model::Result;
use crate::parquet::{Pick, shared_prefix};

/// All rows between two borders.
pub struct Slice {
    /// Each with its bundle's number.
    pub(super) parts: Vec<(u32, Part)>,
    pub(super) start: Start,
}

pub struct SortedSlice {
    parts: Vec<HeldPart>,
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
    pub fn sources(&self) -> Vec<&DecodedRows> {
        self.parts.iter().map(|part| &part.bundle.rows).collect()
    }
}

impl Slice {
    pub(super) fn sort(mut self, shelf: &Shelf, row_keys: &RowKeys, row_group_rows: usize) -> Result<SortedSlice> {
        // The sort is stable, so rows with equal keys keep the order that they had in the inputs.
        self.parts.sort_by_key(|(bundle, _)| *bundle);
        let mut parts = Vec::with_capacity(self.parts.len());
        let mut keys = KeyBytes::default();
        let mut unsorted = Vec::new();
        let mut buffer = Vec::new();
        for (source, (_, part)) in (0..).zip(self.parts) {
            let part = shelf.take(part, &mut buffer)?;
            row_keys.append(&part.bundle.rows, &part.rows, &mut keys);
            unsorted.extend(part.rows.iter().map(|&row| Pick { source, row }));
            parts.push(part);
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

/// The numbers of the keys, in the keys' order.
fn sorted_numbers(keys: &KeyBytes) -> Vec<usize> {
    // Eight bytes from where the keys first differ settle most comparisons, without a look at the keys themselves.
    let shared = shared_length(keys);
    let head_of = |number: usize| first_eight(keys.bytes_from(number, shared), keys.get(number).len() - shared);
    let mut entries: Vec<(u64, usize)> = (0..keys.count()).map(|number| (head_of(number), number)).collect();
    entries.sort_by(|(a_head, a), (b_head, b)| a_head.cmp(b_head).then_with(|| keys.get(*a).cmp(keys.get(*b))));
    entries.into_iter().map(|(_, number)| number).collect()
}

/// How many bytes all keys begin with.
fn shared_length(keys: &KeyBytes) -> usize {
    let first = keys.iter().next().unwrap_or_default();
    let mut shared = first.len();
    for key in keys.iter() {
        shared = shared_prefix(&first[..shared], key);
    }
    shared
}

/// The first eight of `length` bytes as a number, with zeros for those that are lacking. More bytes may follow them.
#[inline]
fn first_eight(bytes: &[u8], length: usize) -> u64 {
    let eight = match bytes.first_chunk() {
        Some(&eight) => u64::from_be_bytes(eight),
        None => (0..).zip(bytes).map(|(place, &byte)| u64::from(byte) << (56 - 8 * place)).sum(),
    };
    if length < 8 { eight & !(u64::MAX >> (8 * length)) } else { eight }
}
