//! Pieces between the survey and their turn. Keeping every input open would take memory without bound.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::model::DataFile;
use crate::model::size::MIB;
use crate::rewrite::input::{Halt, Input, Inputs, Piece, Wanted};
use crate::rewrite::limits::{SMALL_FILE, TaskShare};

pub enum Parked<'a> {
    Open(Piece<'a>),
    Closed { file: &'a DataFile, row_group: usize, whole: Range<u64>, rows: Range<u64> },
}

/// Decides which inputs stay open.
pub struct Parking {
    room: u64,
    taken: AtomicU64,
}

impl Parking {
    pub fn new(share: TaskShare) -> Self {
        Self { room: (share.memory() / 16).min(16 * MIB), taken: AtomicU64::new(0) }
    }

    pub fn park<'a>(&self, piece: Piece<'a>) -> Parked<'a> {
        // A large file holds only its footer and its deletes, which each of its many pieces would read again.
        if piece.input.file.stored.size > SMALL_FILE {
            return Parked::Open(piece);
        }
        let memory = piece.load().memory;
        if self.taken.fetch_add(memory, Ordering::Relaxed).saturating_add(memory) <= self.room {
            return Parked::Open(piece);
        }
        Parked::Closed { file: piece.input.file, row_group: piece.row_group, whole: piece.whole, rows: piece.rows }
    }
}

pub fn resume<'a>(parked: Vec<Parked<'a>>, inputs: &Inputs<'a>) -> Result<Vec<Piece<'a>>, Halt> {
    let mut pieces: Vec<Piece> = Vec::with_capacity(parked.len());
    for next in parked {
        let piece = match next {
            Parked::Open(piece) => piece,
            Parked::Closed { file, row_group, whole, rows } => {
                let input: Arc<Input> = match pieces.last() {
                    Some(before) if std::ptr::eq(before.input.file, file) => Arc::clone(&before.input),
                    _ => Arc::new(inputs.open(file, Wanted::AllColumns)?),
                };
                Piece { input, row_group, whole, rows }
            }
        };
        pieces.push(piece);
    }
    Ok(pieces)
}
