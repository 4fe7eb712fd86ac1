//! Brings a task's rows into an order, within its memory, and hands them on a row group at a time.

use std::collections::{BTreeMap, VecDeque};
use std::thread::Scope;

use super::concatenate::RowSource;
use super::decoded_rows::DecodedRows;
use super::key_bytes::KeyPart;
use super::key_scan::reopen;
use super::order::{Grouping, OrderColumn, Placement, RowOrder, Section, Start, TileKey};
use super::row_keys::{Partitions, RowKeys, Sections};
use super::slice::{Slice, SliceAssigner, SortedSlice};
use super::sort_plan::{PlannedBlock, Slot, SortPlan};
use super::spill_buffer::{Part, SpillBuffer};
use super::tiles::Tiles;
use crate::model::parallel::{self, Stream};
use crate::model::{FieldId, Partition, Result};
use crate::rewrite::input::{AttemptError, LoadedPiece, Piece};

/// The next rows of the outputs.
pub enum NextRows<'a> {
    /// Rows that are in order as the inputs have them.
    Pieces(Vec<Piece<'a>>, Placement),
    Slice(Slice),
}

/// The sort of one task's rows.
pub struct Sort<'a> {
    source: RowSource<'a>,
    row_keys: RowKeys,
    spill_buffer: SpillBuffer<'a>,
    pub sections: Vec<Section>,
}

/// What reading a block gives.
enum ReadBlock<'a> {
    Passed { slot: usize, pieces: Vec<Piece<'a>>, section: usize },
    Buffered { block: u32, parts: Vec<(usize, Part)> },
}

impl<'a> Sort<'a> {
    /// Scans the keys. Where rows are not routed, the outputs are of this partition.
    pub fn plan(
        source: RowSource<'a>,
        order: &RowOrder,
        partition: &Partition,
        spill_buffer: SpillBuffer<'a>,
    ) -> Result<(Self, SortPlan<'a>), AttemptError> {
        let parts = order.keys.iter().map(|&key| KeyPart::new(key, source.layout)).collect::<Result<_>>()?;
        let sections = match &order.grouping {
            Grouping::Single => Sections::Single,
            Grouping::Tiles(keys) => Sections::Slabs(cut_tiles(&source, keys)?),
            Grouping::Partitions { spec, values } => {
                Sections::Partitions(Partitions::new(spec.clone(), ascending(&source, values.iter().copied())?))
            }
        };
        let row_keys = RowKeys::new(sections, parts);
        let blocks = source.scan_keys(&row_keys, &spill_buffer)?;
        let mut sections: Vec<_> =
            row_keys.partitions(partition).into_iter().map(|partition| Section { partition, rows: 0 }).collect();
        for block in &blocks {
            for (&section, rows) in &block.rows_by_section {
                sections[section].rows += rows;
            }
        }
        let plan = SortPlan::new(blocks, &source);
        Ok((Self { source, row_keys, spill_buffer, sections }, plan))
    }

    /// Decodes blocks only as far ahead as the next rows need. So rows that are nearly in order never pile up.
    pub fn rows_in_order<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        plan: SortPlan<'a>,
    ) -> Stream<'s, NextRows<'a>, AttemptError> {
        let threads = self.source.share.threads();
        let blocks = parallel::try_map(scope, threads, plan.blocks.into_iter(), |planned| self.read_block(planned));
        Box::new(RowsInOrder {
            blocks,
            blocks_read: 0,
            slots: plan.slots.into(),
            next_slot: 0,
            waiting: BTreeMap::new(),
        })
    }

    pub fn sort_slice(&self, slice: Slice) -> Result<SortedSlice> {
        slice.sort(&self.spill_buffer, &self.row_keys, self.source.layout.settings.row_group_rows as usize)
    }

    fn read_block(&self, planned: PlannedBlock<'a>) -> Result<ReadBlock<'a>, AttemptError> {
        let RowSource { inputs, layout, .. } = self.source;
        let reading = inputs.core_for_reading();
        let pieces = reopen(planned.block.pieces, inputs)?;
        let Some(borders) = planned.borders else {
            let section = self.row_keys.section_of(&planned.block.lowest.key);
            return Ok(ReadBlock::Passed { slot: planned.first_slot, pieces, section });
        };
        let loaded = pieces.iter().map(LoadedPiece::new).collect::<Result<Vec<_>>>()?;
        let _core = reading.unwrap_or_else(|| inputs.core());
        let mut rows = match planned.block.key_columns {
            Some(held) => held.rows,
            None => DecodedRows::empty(layout),
        };
        rows.decode(&loaded, layout, 0..layout.targets.len())?;
        drop(loaded);
        drop(pieces);
        let assigner = SliceAssigner::new(&rows, &self.row_keys, planned.block.number, &borders);
        let by_slice = match &planned.block.ascents {
            Some(ascents) => assigner.of_ascents(ascents),
            None => assigner.row_by_row(),
        };
        let slots: Vec<usize> = by_slice.keys().map(|slice| planned.first_slot + slice).collect();
        let parts = self.spill_buffer.put(rows, by_slice.into_values().collect())?;
        Ok(ReadBlock::Buffered { block: planned.block.number, parts: slots.into_iter().zip(parts).collect() })
    }
}

fn ascending(source: &RowSource, fields: impl Iterator<Item = FieldId>) -> Result<Vec<KeyPart>> {
    fields.map(|field| KeyPart::new(OrderColumn::ascending(field), source.layout)).collect()
}

fn cut_tiles(source: &RowSource, keys: &[TileKey]) -> Result<Tiles, AttemptError> {
    let task = source.task;
    let parts = ascending(source, keys.iter().map(|key| key.field))?;
    let extents: Vec<f64> = keys.iter().map(|key| key.extent).collect();
    let sample = source.sample_points(&parts)?;
    let bytes = if task.forecast > 0 { task.forecast } else { task.input_bytes() };
    let files = if bytes <= task.largest_output() { 1 } else { bytes.div_ceil(task.target.max(1)) };
    // More slabs than sampled rows cannot be told apart.
    let files = files.min(sample.len() as u64).max(1);
    Ok(Tiles::new(parts, &extents, sample, files as f64))
}

/// Collects what the blocks give, and hands on each slot once it is complete.
struct RowsInOrder<'s, 'a> {
    blocks: Stream<'s, ReadBlock<'a>, AttemptError>,
    blocks_read: usize,
    slots: VecDeque<Slot>,
    next_slot: usize,
    waiting: BTreeMap<usize, NextRows<'a>>,
}

impl<'a> RowsInOrder<'_, 'a> {
    fn next_rows(&mut self) -> Result<Option<NextRows<'a>>, AttemptError> {
        while let Some(slot) = self.slots.pop_front() {
            while self.blocks_read < slot.blocks_needed
                && let Some(done) = self.blocks.next()
            {
                self.collect(done?);
                self.blocks_read += 1;
            }
            let mut rows = self.waiting.remove(&self.next_slot);
            self.next_slot += 1;
            if let Some(NextRows::Slice(slice)) = &mut rows {
                slice.start = slot.start;
            }
            if rows.is_some() {
                return Ok(rows);
            }
        }
        Ok(None)
    }

    fn collect(&mut self, done: ReadBlock<'a>) {
        match done {
            ReadBlock::Passed { slot, pieces, section } => {
                self.waiting.insert(slot, NextRows::Pieces(pieces, Placement { section, start: Start::Anywhere }));
            }
            ReadBlock::Buffered { block, parts } => {
                for (slot, part) in parts {
                    let empty = || NextRows::Slice(Slice { parts: Vec::new(), start: Start::Anywhere });
                    if let NextRows::Slice(slice) = self.waiting.entry(slot).or_insert_with(empty) {
                        slice.parts.push((block, part));
                    }
                }
            }
        }
    }
}

impl<'a> Iterator for RowsInOrder<'_, 'a> {
    type Item = Result<NextRows<'a>, AttemptError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_rows().transpose()
    }
}
