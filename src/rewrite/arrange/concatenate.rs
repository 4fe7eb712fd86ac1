//! Joins inputs end to end: gathers their pieces, in order, into the row groups of an output.

use std::collections::VecDeque;

use crate::model::{Arrangement, Task};
use crate::parquet::Codec;
use crate::rewrite::columns::FileLayout;
use crate::rewrite::input::{AttemptError, Input, Inputs, Piece, PieceSize};
use crate::rewrite::limits::TaskShare;

/// The rows of one of DuckDB's vectors.
const VECTOR_ROWS: u64 = 2048;
/// The rows of a full row group of Arrow's writers.
const LARGE_ROWS: u64 = 1 << 20;

/// What every arrangement starts from: a task's inputs, to be read in a layout.
#[derive(Clone, Copy)]
pub struct RowSource<'a> {
    pub task: &'a Task,
    pub inputs: &'a Inputs<'a>,
    pub layout: &'a FileLayout,
    pub share: TaskShare,
}

/// How large the row groups of an output may be.
#[derive(Clone, Copy)]
pub struct RowGroupLimits {
    pub rows: u64,
    pub stored: u64,
    pub decoded: u64,
    pub memory: u64,
    /// The output's codec, where a large row group of an input may stay whole.
    keeps_large: Option<Codec>,
}

impl RowSource<'_> {
    /// The limits of the outputs' row groups.
    pub fn most(&self) -> RowGroupLimits {
        let settings = &self.layout.settings;
        let moves_rows =
            !matches!(self.task.arrangement, Arrangement::TableOrder) || !self.task.definition.sort.is_empty();
        let has_own_size = self.task.table().options.contains_key("parquet_row_group_size");
        RowGroupLimits {
            rows: settings.row_group_rows,
            stored: self.task.target,
            decoded: settings.row_group_bytes.unwrap_or(u64::MAX),
            memory: self.share.row_group_memory(),
            keeps_large: if moves_rows || has_own_size { None } else { Some(settings.codec) },
        }
    }
}

impl RowGroupLimits {
    fn size(&self) -> PieceSize {
        PieceSize { rows: self.rows, stored: self.stored, decoded: self.decoded, memory: self.memory }
    }

    /// Whether a piece becomes a row group without being cut.
    fn tolerates(&self, piece: &Piece) -> bool {
        if piece.rows != piece.whole {
            return piece.row_count() <= self.rows;
        }
        // DuckDB itself passes the limit by up to a vector, and such row groups are worth copying.
        if piece.row_count() <= self.rows.max(VECTOR_ROWS).saturating_mul(5) / 4 {
            return true;
        }
        // Each part of a row group would need bounds of its own, and so all its pages decompressed. While its pages
        // stay compressed, they are all the memory that it takes.
        let size = piece.size();
        self.keeps_large.is_some_and(|codec| piece.is_intact_in(codec))
            && PieceSize { memory: size.stored, ..size }.is_within(PieceSize { rows: LARGE_ROWS, ..self.size() })
            && size.decoded <= 2 * self.memory
    }
}

/// Gives the pieces of each row group. It cuts an input's row group only where that is far too large.
pub struct Concatenation<'a, I> {
    inputs: I,
    most: RowGroupLimits,
    waiting: VecDeque<Piece<'a>>,
}

impl<'a, I: Iterator<Item = Result<Input<'a>, AttemptError>>> Concatenation<'a, I> {
    pub fn new(inputs: I, most: RowGroupLimits) -> Self {
        Self { inputs, most, waiting: VecDeque::new() }
    }

    fn next_piece(&mut self) -> Result<Option<Piece<'a>>, AttemptError> {
        while self.waiting.is_empty() {
            let Some(input) = self.inputs.next() else { return Ok(None) };
            self.waiting.extend(Piece::all_of(input?));
        }
        let Some(mut piece) = self.waiting.pop_front() else { return Ok(None) };
        if !self.most.tolerates(&piece) {
            self.waiting.push_front(piece.split_off(self.most.rows));
        }
        Ok(Some(piece))
    }

    fn gather(&mut self) -> Result<Vec<Piece<'a>>, AttemptError> {
        let mut pieces = Vec::new();
        let mut total = PieceSize::default();
        while let Some(piece) = self.next_piece()? {
            let size = piece.size();
            if size.rows == 0 {
                continue;
            }
            total = total.plus(size);
            if !pieces.is_empty() && !total.is_within(self.most.size()) {
                self.waiting.push_front(piece);
                break;
            }
            pieces.push(piece);
        }
        Ok(pieces)
    }
}

impl<'a, I: Iterator<Item = Result<Input<'a>, AttemptError>>> Iterator for Concatenation<'a, I> {
    type Item = Result<Vec<Piece<'a>>, AttemptError>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.gather() {
            Ok(pieces) if pieces.is_empty() => None,
            gathered => Some(gathered),
        }
    }
}
