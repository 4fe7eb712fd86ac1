//! Rows that follow each other in one row group of an input.

use std::ops::Range;
use std::sync::Arc;

use parquet::file::metadata::RowGroupMetaData;

use super::deleted_rows::positions_within;
use super::open::Input;
use crate::model::Delete;
use crate::parquet::Codec;
use crate::rewrite::columns::Source;
use crate::rewrite::limits::SMALL_FILE;

/// The memory that a parsed footer takes for each column chunk.
const CHUNK_METADATA_BYTES: u64 = 512;

#[derive(Clone)]
pub struct Piece<'a> {
    pub input: Arc<Input<'a>>,
    pub row_group: usize,
    /// The positions in the file of the whole row group.
    pub whole: Range<u64>,
    /// The positions in the file of the piece.
    pub rows: Range<u64>,
}

/// What pieces amount to, or the most that a row group may.
#[derive(Clone, Copy, Debug, Default)]
pub struct PieceSize {
    /// Without the dropped ones.
    pub rows: u64,
    pub stored: u64,
    pub decoded: u64,
    pub memory: u64,
}

impl<'a> Piece<'a> {
    /// One for each row group that has rows.
    pub fn all_of(input: Input<'a>) -> Vec<Self> {
        let input = Arc::new(input);
        let mut pieces = Vec::new();
        for (row_group, rows) in input.reader.row_groups().into_iter().enumerate() {
            if !rows.is_empty() {
                pieces.push(Self { input: Arc::clone(&input), row_group, whole: rows.clone(), rows });
            }
        }
        pieces
    }

    /// Dropped ones included.
    pub fn row_count(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    /// The rows of the whole row group.
    pub fn whole_row_count(&self) -> u64 {
        self.whole.end - self.whole.start
    }

    /// Its rows less the dropped ones.
    pub fn kept_row_count(&self) -> u64 {
        let dropped_before = |end: u64| end.checked_sub(1).map_or(0, |last| self.input.dropped.rank(last));
        self.row_count() - (dropped_before(self.rows.end) - dropped_before(self.rows.start))
    }

    /// The rows that are not dropped, counted from the start of the row group.
    pub fn kept_rows(&self) -> Vec<Range<u64>> {
        let mut ranges = Vec::new();
        let mut start = self.rows.start;
        for end in positions_within(&self.input.dropped, self.rows.clone()).chain([self.rows.end]) {
            if start < end {
                ranges.push(start - self.whole.start..end - self.whole.start);
            }
            start = end + 1;
        }
        ranges
    }

    /// The deleted rows that stay, by their position among the piece's kept rows.
    pub fn deletes(&self) -> Vec<Delete> {
        let mut deletes = self.input.deleted.within(self.rows.clone());
        let mut dropped = positions_within(&self.input.dropped, self.rows.clone()).peekable();
        let mut rows_left_out = self.rows.start;
        for delete in &mut deletes {
            while dropped.next_if(|&position| position < delete.position).is_some() {
                rows_left_out += 1;
            }
            delete.position -= rows_left_out;
        }
        deletes
    }

    fn metadata(&self) -> &RowGroupMetaData {
        self.input.reader.metadata.row_group(self.row_group)
    }

    /// The part of the row group's bytes that so many of its rows take.
    fn bytes_of_rows(&self, rows: u64, bytes: u64) -> u64 {
        (bytes as f64 * rows as f64 / self.whole_row_count() as f64) as u64
    }

    /// Its share of one column's.
    pub fn uncompressed_bytes(&self, column: usize) -> u64 {
        self.bytes_of_rows(self.row_count(), self.metadata().column(column).uncompressed_size().max(0) as u64)
    }

    pub fn size(&self) -> PieceSize {
        let mut stored = 0u64;
        let mut decoded = 0u64;
        for column in self.metadata().columns() {
            stored = stored.saturating_add(column.compressed_size().max(0) as u64);
            decoded = decoded.saturating_add(column.uncompressed_size().max(0) as u64);
        }
        let stored = self.bytes_of_rows(self.row_count(), stored);
        let decoded = self.bytes_of_rows(self.row_count(), decoded);
        let mut memory = decoded;
        if self.rows.start == 0 {
            // A small input is in memory whole, and its parsed footer can be larger than its data.
            let footer = CHUNK_METADATA_BYTES * self.metadata().num_columns() as u64;
            memory = memory.max(self.input.reader.stored.size.min(SMALL_FILE) + footer);
        }
        PieceSize { rows: self.kept_row_count(), stored, decoded, memory }
    }

    /// Whether it is a whole row group that loses no row, and has only chunks of this codec.
    pub fn is_intact_in(&self, codec: Codec) -> bool {
        self.kept_row_count() == self.whole_row_count()
            && self.metadata().columns().iter().all(|column| column.compression_codec() == codec.0)
    }

    /// The stored bytes of the rows and the columns that are not dropped.
    pub fn kept_bytes(&self) -> u64 {
        let mut bytes = 0u64;
        for stored in self.input.binding.iter().filter_map(Source::stored) {
            bytes = bytes.saturating_add(self.metadata().column(stored.column).compressed_size().max(0) as u64);
        }
        self.bytes_of_rows(self.kept_row_count(), bytes)
    }

    /// Keeps so many rows, and gives the others.
    pub fn split_off(&mut self, rows: u64) -> Self {
        let border = self.rows.start + rows;
        let rest = Self { rows: border..self.rows.end, ..self.clone() };
        self.rows.end = border;
        rest
    }
}

impl PieceSize {
    pub fn plus(self, other: Self) -> Self {
        Self {
            rows: self.rows + other.rows,
            stored: self.stored.saturating_add(other.stored),
            decoded: self.decoded.saturating_add(other.decoded),
            memory: self.memory.saturating_add(other.memory),
        }
    }

    pub fn is_within(self, most: Self) -> bool {
        self.rows <= most.rows
            && self.stored <= most.stored
            && self.decoded <= most.decoded
            && self.memory <= most.memory
    }
}
