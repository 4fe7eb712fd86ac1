//! Cuts inputs into pieces, and gathers the pieces into the row groups of an output.

use std::ops::Range;
use std::sync::Arc;

use super::binding::Binding;
use super::reader::Reader;
use crate::model::{DataFile, Delete, Result, SnapshotId};

pub struct Input<'a> {
    pub file: &'a DataFile,
    pub reader: Reader<'a>,
    pub binding: Arc<Binding>,
    /// By position.
    pub deletes: Vec<Delete>,
}

/// Rows that follow each other in one row group of an input.
#[derive(Clone)]
pub struct Piece<'a> {
    pub input: Arc<Input<'a>>,
    pub row_group: usize,
    /// The positions in the file of the row group, and of the piece.
    pub whole: Range<u64>,
    pub rows: Range<u64>,
}

impl<'a> Piece<'a> {
    pub fn deletes(&self) -> &[Delete] {
        let find = |position| self.input.deletes.partition_point(|delete| delete.position < position);
        &self.input.deletes[find(self.rows.start)..find(self.rows.end)]
    }

    /// The rows that are not dropped, counted from the start of the row group.
    pub fn kept(&self, drop_before: SnapshotId) -> Vec<Range<u64>> {
        let dropped =
            self.deletes().iter().filter(|delete| delete.snapshot < drop_before).map(|delete| delete.position);
        let (mut ranges, mut start) = (Vec::new(), self.rows.start);
        for end in dropped.chain([self.rows.end]) {
            ranges.extend((start < end).then_some(start - self.whole.start..end - self.whole.start));
            start = end + 1;
        }
        ranges
    }

    fn count(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    fn load(&self, drop_before: SnapshotId) -> Load {
        let group = self.input.reader.metadata.row_group(self.row_group);
        let rows = self.count() - self.deletes().iter().filter(|delete| delete.snapshot < drop_before).count() as u64;
        let share =
            |bytes: u64| (bytes as f64 * self.count() as f64 / (self.whole.end - self.whole.start) as f64) as u64;
        let sum = |bytes: fn(&parquet::file::metadata::ColumnChunkMetaData) -> i64| {
            group.columns().iter().fold(0u64, |sum, column| sum.saturating_add(bytes(column).max(0) as u64))
        };
        // A small input is in memory whole, and its parsed footer can be larger than its data.
        let held = self.input.reader.stored.size.min(super::reader::SMALL_FILE) + 512 * group.num_columns() as u64;
        let (stored, decoded) =
            (share(sum(|column| column.compressed_size())), share(sum(|column| column.uncompressed_size())));
        Load { rows, stored, decoded, memory: if self.rows.start == 0 { decoded.max(held) } else { decoded } }
    }

    /// The share of its stored bytes that belongs to the rows and the columns that are not dropped.
    pub fn kept_bytes(&self, drop_before: SnapshotId) -> u64 {
        let group = self.input.reader.metadata.row_group(self.row_group);
        let columns =
            self.input.binding.iter().flatten().map(|source| group.column(source.column).compressed_size() as f64);
        (columns.sum::<f64>() * self.load(drop_before).rows as f64 / (self.whole.end - self.whole.start) as f64) as u64
    }

    fn split(self, at: u64) -> [Self; 2] {
        [Self { rows: self.rows.start..at, ..self.clone() }, Self { rows: at..self.rows.end, ..self }]
    }
}

/// The two halves of a row group that has more than one row.
pub fn halves(mut pieces: Vec<Piece>) -> Option<[Vec<Piece>; 2]> {
    if pieces.len() > 1 {
        let second = pieces.split_off(pieces.len() / 2);
        return Some([pieces, second]);
    }
    let piece = pieces.pop().filter(|piece| piece.count() > 1)?;
    let middle = piece.rows.start + piece.count() / 2;
    Some(piece.split(middle).map(|half| vec![half]))
}

/// What pieces amount to, or the most that a row group may.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub rows: u64,
    pub stored: u64,
    pub decoded: u64,
    pub memory: u64,
}

impl Load {
    fn plus(self, other: Self) -> Self {
        Self {
            rows: self.rows + other.rows,
            stored: self.stored.saturating_add(other.stored),
            decoded: self.decoded.saturating_add(other.decoded),
            memory: self.memory.saturating_add(other.memory),
        }
    }

    fn within(self, most: Self) -> bool {
        self.rows <= most.rows
            && self.stored <= most.stored
            && self.decoded <= most.decoded
            && self.memory <= most.memory
    }
}

/// Keeps the order of the rows, and cuts a row group only where it is far too large.
pub struct RowGroups<'a, I> {
    inputs: I,
    most: Load,
    drop_before: SnapshotId,
    /// The next piece is the last.
    waiting: Vec<Piece<'a>>,
}

impl<'a, I: Iterator<Item = Result<Input<'a>>>> RowGroups<'a, I> {
    pub fn new(inputs: I, most: Load, drop_before: SnapshotId) -> Self {
        Self { inputs, most, drop_before, waiting: Vec::new() }
    }

    fn next_piece(&mut self) -> Result<Option<Piece<'a>>> {
        while self.waiting.is_empty() {
            let Some(input) = self.inputs.next().transpose()?.map(Arc::new) else { return Ok(None) };
            let mut end = input.file.rows;
            for (row_group, group) in input.reader.metadata.row_groups().iter().enumerate().rev() {
                let rows = end - group.num_rows() as u64..end;
                end = rows.start;
                self.waiting.extend((!rows.is_empty()).then(|| Piece {
                    input: Arc::clone(&input),
                    row_group,
                    whole: rows.clone(),
                    rows,
                }));
            }
        }
        let Some(piece) = self.waiting.pop() else { return Ok(None) };
        // DuckDB itself passes the limit by up to a vector, and such row groups are worth copying.
        let tolerated =
            if piece.rows == piece.whole { self.most.rows.max(2048).saturating_mul(5) / 4 } else { self.most.rows };
        if piece.count() <= tolerated {
            return Ok(Some(piece));
        }
        let at = piece.rows.start + self.most.rows;
        let [first, rest] = piece.split(at);
        self.waiting.push(rest);
        Ok(Some(first))
    }

    fn gather(&mut self) -> Result<Vec<Piece<'a>>> {
        let (mut pieces, mut total) = (Vec::new(), Load::default());
        while let Some(piece) = self.next_piece()? {
            let load = piece.load(self.drop_before);
            if load.rows == 0 {
                continue;
            }
            total = total.plus(load);
            if !pieces.is_empty() && !total.within(self.most) {
                self.waiting.push(piece);
                break;
            }
            pieces.push(piece);
        }
        Ok(pieces)
    }
}

impl<'a, I: Iterator<Item = Result<Input<'a>>>> Iterator for RowGroups<'a, I> {
    type Item = Result<Vec<Piece<'a>>>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.gather()).filter(|pieces| !pieces.as_ref().is_ok_and(Vec::is_empty))
    }
}
