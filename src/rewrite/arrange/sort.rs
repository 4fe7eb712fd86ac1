//! Brings a task's rows into an order, within its memory, and hands them on a row group at a time.

use std::collections::{BTreeMap, VecDeque};
use std::thread::Scope;

use super::concatenate::Gathering;
use super::cuts::{Cuts, Delivery, Slot};
use super::decoded_rows::DecodedRows;
use super::key_bytes::KeyPart;
use super::order::{Grouping, OrderColumn, RowOrder, TileKey};
use super::parked::resume;
use super::placement::{Placement, Section, Start};
use super::row_keys::{Partitions, RowKeys, Sections};
use super::sharing::Sharing;
use super::shelf::{Part, Shelf};
use super::slice::{Slice, SortedSlice};
use super::tiles::Tiles;
use crate::model::parallel::{self, Stream};
use crate::model::{FieldId, Partition, Result};
use crate::rewrite::input::{Halt, LoadedPiece, Piece};

/// The next rows of the outputs.
pub enum Portion<'a> {
    /// Rows that are in order as the inputs have them.
    Pieces(Vec<Piece<'a>>, Placement),
    Slice(Slice),
}

pub struct Sort<'a> {
    gathering: Gathering<'a>,
    row_keys: RowKeys,
    shelf: Shelf<'a>,
    pub sections: Vec<Section>,
}

/// What a delivery gives.
enum Delivered<'a> {
    Passed { slot: usize, pieces: Vec<Piece<'a>>, section: usize },
    Shelved { bundle: u32, parts: Vec<(usize, Part)> },
}

impl<'a> Sort<'a> {
    /// Surveys the rows. Where they are not routed, the outputs are of this partition.
    pub fn plan(
        gathering: Gathering<'a>,
        order: &RowOrder,
        partition: &Partition,
        shelf: Shelf<'a>,
    ) -> Result<(Self, Cuts<'a>), Halt> {
        let parts = order.keys.iter().map(|&key| KeyPart::new(key, gathering.layout)).collect::<Result<_>>()?;
        let sections = match &order.grouping {
            Grouping::Single => Sections::Single,
            Grouping::Tiles(keys) => Sections::Slabs(cut_tiles(&gathering, keys)?),
            Grouping::Partitions { spec, values } => {
                Sections::Partitions(Partitions::new(spec.clone(), ascending(&gathering, values.iter().copied())?))
            }
        };
        let row_keys = RowKeys { sections, parts };
        let bundles = gathering.survey(&row_keys, &shelf)?;
        let mut sections: Vec<_> =
            row_keys.partitions(partition).into_iter().map(|partition| Section { partition, rows: 0 }).collect();
        for bundle in &bundles {
            for (&section, rows) in &bundle.rows_by_section {
                sections[section].rows += rows;
            }
        }
        let cuts = Cuts::new(bundles, &gathering);
        Ok((Self { gathering, row_keys, shelf, sections }, cuts))
    }

    /// Decodes bundles only as far ahead as the next portion needs. So rows that are nearly in order never pile up.
    pub fn portions<'s>(&'s self, scope: &'s Scope<'s, '_>, cuts: Cuts<'a>) -> Stream<'s, Portion<'a>, Halt> {
        let threads = self.gathering.share.threads();
        let deliveries =
            parallel::try_map(scope, threads, cuts.deliveries.into_iter(), |delivery| self.deliver(delivery));
        Box::new(Portions {
            deliveries,
            deliveries_done: 0,
            slots: cuts.slots.into(),
            next_slot: 0,
            waiting: BTreeMap::new(),
        })
    }

    pub fn sort_slice(&self, slice: Slice) -> Result<SortedSlice> {
        slice.sort(&self.shelf, &self.row_keys, self.gathering.layout.settings.row_group_rows as usize)
    }

    fn deliver(&self, delivery: Delivery<'a>) -> Result<Delivered<'a>, Halt> {
        let Gathering { inputs, layout, .. } = self.gathering;
        let reading = inputs.core_for_reading();
        let pieces = resume(delivery.bundle.pieces, inputs)?;
        let Some(borders) = delivery.borders else {
            let section = self.row_keys.section_of(&delivery.bundle.lowest.key);
            return Ok(Delivered::Passed { slot: delivery.first_slot, pieces, section });
        };
        let loaded = pieces.iter().map(LoadedPiece::new).collect::<Result<Vec<_>>>()?;
        let _core = reading.unwrap_or_else(|| inputs.core());
        let mut rows = match delivery.bundle.key_columns {
            Some(held) => held.rows,
            None => DecodedRows::empty(layout),
        };
        rows.decode(&loaded, layout, 0..layout.targets.len())?;
        drop(loaded);
        drop(pieces);
        let sharing = Sharing::new(&rows, &self.row_keys, delivery.bundle.number, &borders);
        let by_slice = match &delivery.bundle.ascents {
            Some(ascents) => sharing.of_ascents(ascents),
            None => sharing.row_by_row(),
        };
        let slots: Vec<usize> = by_slice.keys().map(|slice| delivery.first_slot + slice).collect();
        let parts = self.shelf.put(rows, by_slice.into_values().collect())?;
        Ok(Delivered::Shelved { bundle: delivery.bundle.number, parts: slots.into_iter().zip(parts).collect() })
    }
}

fn ascending(gathering: &Gathering, fields: impl Iterator<Item = FieldId>) -> Result<Vec<KeyPart>> {
    fields.map(|field| KeyPart::new(OrderColumn::ascending(field), gathering.layout)).collect()
}

fn cut_tiles(gathering: &Gathering, keys: &[TileKey]) -> Result<Tiles, Halt> {
    let task = gathering.task;
    let parts = ascending(gathering, keys.iter().map(|key| key.field))?;
    let extents: Vec<f64> = keys.iter().map(|key| key.extent).collect();
    let sample = gathering.sample_points(&parts)?;
    let bytes = if task.forecast > 0 { task.forecast } else { task.input_bytes() };
    let files = if bytes <= task.largest_output() { 1 } else { bytes.div_ceil(task.target.max(1)) };
    // More slabs than sampled rows cannot be told apart.
    let files = files.min(sample.len() as u64).max(1);
    Ok(Tiles::new(parts, &extents, sample, files as f64))
}

/// Collects what the deliveries give, and hands on each slot once it is complete.
struct Portions<'s, 'a> {
    deliveries: Stream<'s, Delivered<'a>, Halt>,
    deliveries_done: usize,
    slots: VecDeque<Slot>,
    next_slot: usize,
    waiting: BTreeMap<usize, Portion<'a>>,
}

impl<'a> Portions<'_, 'a> {
    fn next_portion(&mut self) -> Result<Option<Portion<'a>>, Halt> {
        while let Some(slot) = self.slots.pop_front() {
            while self.deliveries_done < slot.deliveries_needed
                && let Some(done) = self.deliveries.next()
            {
                self.collect(done?);
                self.deliveries_done += 1;
            }
            let mut portion = self.waiting.remove(&self.next_slot);
            self.next_slot += 1;
            if let Some(Portion::Slice(slice)) = &mut portion {
                slice.start = slot.start;
            }
            if portion.is_some() {
                return Ok(portion);
            }
        }
        Ok(None)
    }

    fn collect(&mut self, done: Delivered<'a>) {
        match done {
            Delivered::Passed { slot, pieces, section } => {
                self.waiting.insert(slot, Portion::Pieces(pieces, Placement { section, start: Start::Anywhere }));
            }
            Delivered::Shelved { bundle, parts } => {
                for (slot, part) in parts {
                    let empty = || Portion::Slice(Slice { parts: Vec::new(), start: Start::Anywhere });
                    if let Portion::Slice(slice) = self.waiting.entry(slot).or_insert_with(empty) {
                        slice.parts.push((bundle, part));
                    }
                }
            }
        }
    }
}

impl<'a> Iterator for Portions<'_, 'a> {
    type Item = Result<Portion<'a>, Halt>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_portion().transpose()
    }
}
