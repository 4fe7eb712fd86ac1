//! Plans a sort from the scan of its keys. A sorted block that overlaps no other passes as it is, and so can be copied
//! or stitched. The keys of blocks that overlap are cut into slices, each of about a row group.

use std::sync::Arc;

use super::concatenate::RowSource;
use super::key_scan::{Block, Origin, Rank, SampledRow};
use super::order::Start;
use crate::rewrite::input::PieceSize;

/// Slices are meant to be a little smaller than they may be, since one that turns out too large is halved.
const SLICE_FILL: f64 = 0.92;

/// The order in which blocks are read, and where their rows go.
pub struct SortPlan<'a> {
    /// The blocks, by their lowest key.
    pub blocks: Vec<PlannedBlock<'a>>,
    /// What the outputs get, in order.
    pub slots: Vec<Slot>,
}

/// A block, and where its rows go.
pub struct PlannedBlock<'a> {
    pub block: Block<'a>,
    /// The first slot of the overlapping blocks that it is among.
    pub first_slot: usize,
    /// The lowest rank of each of their slices but the first. `None` if the block passes as it is.
    pub borders: Option<Arc<[Rank]>>,
}

/// A slice, or a block that passes.
pub struct Slot {
    /// It has all its rows once so many blocks are read.
    pub blocks_needed: usize,
    pub start: Start,
}

impl<'a> SortPlan<'a> {
    pub fn new(mut blocks: Vec<Block<'a>>, source: &RowSource) -> Self {
        blocks.sort_by(|a, b| a.lowest.cmp(&b.lowest));
        let mut plan = Self { blocks: Vec::with_capacity(blocks.len()), slots: Vec::new() };
        let mut overlapping = Vec::new();
        let mut highest = Rank::default();
        for block in blocks {
            if !overlapping.is_empty() && highest < block.lowest {
                plan.add_overlapping(std::mem::take(&mut overlapping), source);
            }
            highest = highest.max(block.highest.clone());
            overlapping.push(block);
        }
        if !overlapping.is_empty() {
            plan.add_overlapping(overlapping, source);
        }
        plan
    }

    /// Whether every row stays where it is.
    pub fn moves_nothing(&self) -> bool {
        (0..).zip(&self.blocks).all(|(number, planned)| planned.borders.is_none() && planned.block.number == number)
    }

    fn add_overlapping(&mut self, mut overlapping: Vec<Block<'a>>, source: &RowSource) {
        let first_slot = self.slots.len();
        let blocks_before = self.blocks.len();
        let mut sample: Vec<_> = overlapping.iter_mut().flat_map(|block| std::mem::take(&mut block.sample)).collect();
        let passes = matches!(&overlapping[..], [only] if only.is_sorted() && only.rows_by_section.len() == 1);
        let mut borders = None;
        if passes {
            self.slots.push(Slot { blocks_needed: blocks_before + 1, start: Start::Anywhere });
        } else {
            sample.sort_unstable_by(|a, b| a.rank.cmp(&b.rank));
            let size = overlapping.iter().map(|block| block.size).fold(PieceSize::default(), PieceSize::plus);
            let slices = slices(&sample, size.rows, source.slice_rows(size));
            for number in 0..slices.len() {
                let blocks_begun = match slices.get(number + 1) {
                    Some(next) => overlapping.partition_point(|block| block.lowest < next.lowest),
                    None => overlapping.len(),
                };
                self.slots
                    .push(Slot { blocks_needed: blocks_before + blocks_begun, start: start_of(&slices[number..]) });
            }
            borders = Some(slices.into_iter().skip(1).map(|slice| slice.lowest).collect());
        }
        for block in overlapping {
            self.blocks.push(PlannedBlock { block, first_slot, borders: borders.clone() });
        }
    }
}

#[derive(Debug, Default)]
struct PlannedSlice {
    lowest: Rank,
    begins_mid_value: bool,
    /// As far as the sample tells.
    rows: u64,
}

fn lead(row: &SampledRow) -> &[u8] {
    &row.rank.key[..row.lead_length]
}

/// Cuts sorted samples into slices of like size. A slice begins with a new lead, unless one lead fills a whole slice.
fn slices(sample: &[SampledRow], rows: u64, most_rows: u64) -> Vec<PlannedSlice> {
    let count = if rows <= most_rows { 1 } else { (rows as f64 / (most_rows as f64 * SLICE_FILL)).ceil() as u64 };
    let sampled_rows: u64 = sample.iter().map(|row| row.rows).sum();
    let wanted_rows = sampled_rows.div_ceil(count);
    let mut slices = Vec::new();
    let mut slice = PlannedSlice::default();
    // Those of the slice's rows that have the latest lead.
    let mut rows_of_lead = 0;
    for (number, row) in sample.iter().enumerate() {
        let has_new_lead = number == 0 || lead(row) != lead(&sample[number - 1]);
        if has_new_lead {
            rows_of_lead = 0;
        }
        // A long value ends its slice, so that a file can end with it.
        let ends_long_value = has_new_lead && slice.begins_mid_value;
        if slice.rows >= wanted_rows || ends_long_value {
            let next = if rows_of_lead < slice.rows {
                slice.rows -= rows_of_lead;
                let lowest = Rank { key: lead(row).into(), origin: Origin::default() };
                PlannedSlice { lowest, begins_mid_value: false, rows: rows_of_lead }
            } else {
                rows_of_lead = 0;
                PlannedSlice { lowest: row.rank.clone(), begins_mid_value: true, rows: 0 }
            };
            slices.push(std::mem::replace(&mut slice, next));
        }
        slice.rows += row.rows;
        rows_of_lead += row.rows;
    }
    slices.push(slice);
    slices
}

/// How the first of these slices begins.
fn start_of(slices: &[PlannedSlice]) -> Start {
    if slices[0].begins_mid_value {
        return Start::MidValue;
    }
    let further_rows: u64 = slices[1..].iter().take_while(|slice| slice.begins_mid_value).map(|slice| slice.rows).sum();
    if further_rows == 0 { Start::Anywhere } else { Start::LongValue { rows: slices[0].rows + further_rows } }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(values: impl Iterator<Item = u16>) -> Vec<SampledRow> {
        let rank =
            |(row, value): (u32, u16)| Rank { key: value.to_be_bytes().into(), origin: Origin { block: 0, row } };
        (0..).zip(values).map(|row| SampledRow { rank: rank(row), lead_length: 2, rows: 1 }).collect()
    }

    #[test]
    fn slices_are_within_their_size_and_part_no_value_that_fits_one() {
        let mut random = fastrand::Rng::with_seed(1);
        for longest_value in [1, 30, 90, 500] {
            let sample = sample((0..200).flat_map(|value| std::iter::repeat_n(value, random.usize(1..=longest_value))));
            let slices = slices(&sample, sample.len() as u64, 100);
            assert!(slices.is_sorted_by(|a, b| a.lowest < b.lowest));
            assert_eq!(slices.iter().map(|slice| slice.rows).sum::<u64>(), sample.len() as u64);
            assert!(slices.iter().all(|slice| (1..=100).contains(&slice.rows)));
            assert_eq!(slices.iter().any(|slice| slice.begins_mid_value), longest_value > 100);
        }
    }
}
