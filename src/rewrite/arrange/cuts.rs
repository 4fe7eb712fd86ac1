//! Plans a sort from its survey. Bundles whose keys overlap form a *tangle*. A tangle of one sorted bundle passes as it
//! is, and so can be copied or stitched. The keys of any other are cut into slices, each of about a row group.

use std::sync::Arc;

use super::concatenate::Gathering;
use super::placement::Start;
use super::survey::{Bundle, Origin, Rank, SampledRow};
use crate::rewrite::input::Load;

/// Slices are meant to be a little smaller than they may be, since one that turns out too large is halved.
const SLICE_FILL: f64 = 0.92;

pub struct Cuts<'a> {
    /// The bundles, by their lowest key.
    pub deliveries: Vec<Delivery<'a>>,
    /// What the outputs get, in order.
    pub slots: Vec<Slot>,
}

/// A bundle, and where its rows go.
pub struct Delivery<'a> {
    pub bundle: Bundle<'a>,
    /// The first slot of its tangle.
    pub first_slot: usize,
    /// The lowest rank of each slice of its tangle but the first. `None` if the bundle passes as it is.
    pub borders: Option<Arc<[Rank]>>,
}

/// A slice, or a bundle that passes.
pub struct Slot {
    /// It has all its rows once so many deliveries are done.
    pub deliveries_needed: usize,
    pub start: Start,
}

impl<'a> Cuts<'a> {
    pub fn new(mut bundles: Vec<Bundle<'a>>, gathering: &Gathering) -> Self {
        bundles.sort_by(|a, b| a.lowest.cmp(&b.lowest));
        let mut cuts = Self { deliveries: Vec::with_capacity(bundles.len()), slots: Vec::new() };
        let mut tangle = Vec::new();
        let mut highest = Rank::default();
        for bundle in bundles {
            if !tangle.is_empty() && highest < bundle.lowest {
                cuts.add_tangle(std::mem::take(&mut tangle), gathering);
            }
            highest = highest.max(bundle.highest.clone());
            tangle.push(bundle);
        }
        if !tangle.is_empty() {
            cuts.add_tangle(tangle, gathering);
        }
        cuts
    }

    /// Whether every row stays where it is.
    pub fn moves_nothing(&self) -> bool {
        (0..)
            .zip(&self.deliveries)
            .all(|(number, delivery)| delivery.borders.is_none() && delivery.bundle.number == number)
    }

    fn add_tangle(&mut self, mut tangle: Vec<Bundle<'a>>, gathering: &Gathering) {
        let first_slot = self.slots.len();
        let deliveries_before = self.deliveries.len();
        let mut sample: Vec<_> = tangle.iter_mut().flat_map(|bundle| std::mem::take(&mut bundle.sample)).collect();
        let passes = matches!(&tangle[..], [only] if only.is_sorted() && only.rows_by_section.len() == 1);
        let mut borders = None;
        if passes {
            self.slots.push(Slot { deliveries_needed: deliveries_before + 1, start: Start::Anywhere });
        } else {
            sample.sort_unstable_by(|a, b| a.rank.cmp(&b.rank));
            let load = tangle.iter().map(|bundle| bundle.load).fold(Load::default(), Load::plus);
            let slices = slices(&sample, load.rows, gathering.slice_rows(load));
            for number in 0..slices.len() {
                let bundles_begun = match slices.get(number + 1) {
                    Some(next) => tangle.partition_point(|bundle| bundle.lowest < next.lowest),
                    None => tangle.len(),
                };
                self.slots.push(Slot {
                    deliveries_needed: deliveries_before + bundles_begun,
                    start: start_of(&slices[number..]),
                });
            }
            borders = Some(slices.into_iter().skip(1).map(|slice| slice.lowest).collect());
        }
        for bundle in tangle {
            self.deliveries.push(Delivery { bundle, first_slot, borders: borders.clone() });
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
            |(row, value): (u32, u16)| Rank { key: value.to_be_bytes().into(), origin: Origin { bundle: 0, row } };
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
