//! Joins inputs end to end: gathers their pieces, in order, into the row groups of an output.

use std::collections::VecDeque;

use crate::model::Task;
use crate::rewrite::columns::Layout;
use crate::rewrite::input::{Halt, Input, Inputs, Load, Piece};
use crate::rewrite::limits::Share;

/// The rows of one of DuckDB's vectors.
const VECTOR_ROWS: u64 = 2048;

/// What every arrangement starts from: a task's inputs, to be read in a layout.
#[derive(Clone, Copy)]
pub struct Gathering<'a> {
    pub task: &'a Task,
    pub inputs: &'a Inputs<'a>,
    pub layout: &'a Layout,
    pub share: Share,
}

impl Gathering<'_> {
    /// The most that one row group may take.
    pub fn most(&self) -> Load {
        Load {
            rows: self.layout.settings.row_group_rows,
            stored: self.task.target,
            decoded: self.layout.settings.row_group_bytes.unwrap_or(u64::MAX),
            memory: self.share.row_group_memory(),
        }
    }
}

/// Gives the pieces of each row group. It cuts an input's row group only where that is far too large.
pub struct Concatenation<'a, I> {
    inputs: I,
    most: Load,
    waiting: VecDeque<Piece<'a>>,
}

impl<'a, I: Iterator<Item = Result<Input<'a>, Halt>>> Concatenation<'a, I> {
    pub fn new(inputs: I, most: Load) -> Self {
        Self { inputs, most, waiting: VecDeque::new() }
    }

    fn next_piece(&mut self) -> Result<Option<Piece<'a>>, Halt> {
        while self.waiting.is_empty() {
            let Some(input) = self.inputs.next() else { return Ok(None) };
            self.waiting.extend(Piece::all_of(input?));
        }
        let Some(mut piece) = self.waiting.pop_front() else { return Ok(None) };
        let mut tolerated = self.most.rows;
        if piece.rows == piece.whole {
            // DuckDB itself passes the limit by up to a vector, and such row groups are worth copying.
            tolerated = tolerated.max(VECTOR_ROWS).saturating_mul(5) / 4;
        }
        if piece.row_count() > tolerated {
            self.waiting.push_front(piece.split_off(self.most.rows));
        }
        Ok(Some(piece))
    }

    fn gather(&mut self) -> Result<Vec<Piece<'a>>, Halt> {
        let mut pieces = Vec::new();
        let mut total = Load::default();
        while let Some(piece) = self.next_piece()? {
            let load = piece.load();
            if load.rows == 0 {
                continue;
            }
            total = total.plus(load);
            if !pieces.is_empty() && !total.is_within(self.most) {
                self.waiting.push_front(piece);
                break;
            }
            pieces.push(piece);
        }
        Ok(pieces)
    }
}

impl<'a, I: Iterator<Item = Result<Input<'a>, Halt>>> Iterator for Concatenation<'a, I> {
    type Item = Result<Vec<Piece<'a>>, Halt>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.gather() {
            Ok(pieces) if pieces.is_empty() => None,
            gathered => Some(gathered),
        }
    }
}
