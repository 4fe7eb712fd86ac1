//! A piece whose bytes are at hand, and the decoding of its columns.

use std::ops::Range;

use super::piece::Piece;
use super::reader::Window;
use super::row_ids::first_id;
use crate::model::{Delete, Result};
use crate::parquet::{Chunk, Codecs, Decoded, Leaf, Rows};
use crate::rewrite::columns::{Source, StoredLeaf, Widening};

pub struct LoadedPiece<'p, 'a> {
    pub piece: &'p Piece<'a>,
    window: Window,
    /// The rows that are not dropped, counted from the start of the row group.
    kept: Vec<Range<u64>>,
    /// How many those are.
    pub rows: u64,
}

impl<'p, 'a> LoadedPiece<'p, 'a> {
    /// Reads the piece's row group at once.
    pub fn new(piece: &'p Piece<'a>) -> Result<Self> {
        Ok(Self { window: piece.input.reader.load(piece.row_group)?, ..Self::for_few_columns(piece) })
    }

    /// Reads each chunk when it is asked for.
    pub fn for_few_columns(piece: &'p Piece<'a>) -> Self {
        Self { piece, window: Window::default(), kept: piece.kept_rows(), rows: piece.kept_row_count() }
    }

    /// The deleted rows that these pieces keep, by position among all their kept rows.
    pub fn deletes_of_all(pieces: &[Self]) -> Vec<Delete> {
        let mut deletes = Vec::new();
        let mut first_row = 0;
        for loaded in pieces {
            for delete in loaded.piece.deletes() {
                deletes.push(Delete { position: first_row + delete.position, ..delete });
            }
            first_row += loaded.rows;
        }
        deletes
    }

    /// Whether it keeps every row of its row group.
    pub fn is_whole(&self) -> bool {
        self.rows == self.piece.whole_row_count()
    }

    /// Where one of the output's leaves gets its values from.
    pub fn source(&self, leaf: usize) -> &'p Source {
        &self.piece.input.binding[leaf]
    }

    pub fn chunk(&self, stored: &StoredLeaf) -> Result<Chunk> {
        self.piece.input.reader.chunk(&self.window, self.piece.row_group, stored.column, stored.leaf)
    }

    /// Appends the kept rows of one of the output's leaves.
    pub fn decode(&self, leaf: usize, column: &mut Decoded, codecs: &mut Codecs) -> Result<()> {
        let file = self.piece.input.file;
        let rows = self.rows as usize;
        match self.source(leaf) {
            Source::Stored(stored) => self.decode_chunk(&self.chunk(stored)?, stored, column, codecs)?,
            Source::Widened(stored, widening) => self.decode_widened(stored, *widening, column, codecs)?,
            Source::Constant(value) => column.push_constant(value, rows),
            Source::Null => column.push_nulls(rows),
            Source::BeginSnapshot => column.push_constant(&file.begin.0.to_le_bytes(), rows),
            Source::CountedRowIds => {
                let first = first_id(file)? + self.piece.whole.start as i64;
                for range in &self.kept {
                    column.push_integers(range.clone().map(|row| first + row as i64));
                }
            }
        }
        Ok(())
    }

    /// Appends the kept rows of a chunk that `chunk` gave.
    pub fn decode_chunk(
        &self,
        chunk: &Chunk,
        stored: &StoredLeaf,
        column: &mut Decoded,
        codecs: &mut Codecs,
    ) -> Result<()> {
        let count = self.piece.whole_row_count();
        let rows = Rows { leaf: stored.leaf, levels: stored.levels.as_deref(), count, wanted: &self.kept };
        column.push_chunk(chunk, &rows, codecs).map_err(|error| self.piece.input.reader.blame(error))
    }

    fn decode_widened(
        &self,
        stored: &StoredLeaf,
        widening: Widening,
        column: &mut Decoded,
        codecs: &mut Codecs,
    ) -> Result<()> {
        let mut narrow = Decoded::new(Leaf { max_definition: 1, ..stored.leaf });
        self.decode_chunk(&self.chunk(stored)?, stored, &mut narrow, codecs)?;
        let mut since_last_null = Vec::new();
        narrow.for_each_value(|_, value| match value.and_then(<[u8]>::first_chunk) {
            Some(&bytes) => since_last_null.push(widened(bytes, widening)),
            None => {
                column.push_integers(since_last_null.drain(..));
                column.push_nulls(1);
            }
        });
        column.push_integers(since_last_null.into_iter());
        Ok(())
    }
}

/// The bits of the wide value.
fn widened(narrow: [u8; 4], widening: Widening) -> i64 {
    match widening {
        Widening::Signed => i32::from_le_bytes(narrow).into(),
        Widening::Unsigned => u32::from_le_bytes(narrow).into(),
        Widening::Float => f64::from(f32::from_le_bytes(narrow)).to_bits() as i64,
    }
}
