//! A piece whose bytes are at hand, and the decoding of its columns.

use std::borrow::Cow;
use std::ops::Range;

use half::f16;

use super::piece::Piece;
use super::reader::{Pages, Window};
use super::row_ids::first_id;
use crate::model::{Delete, Result};
use crate::parquet::{Chunk, Codecs, Decoded, Leaf, Rows, Trust};
use crate::rewrite::columns::{Source, StoredLeaf, Widening};

pub struct LoadedPiece<'p, 'a> {
    pub piece: &'p Piece<'a>,
    window: Window,
    /// The rows that are not dropped, counted from the start of the row group.
    kept: Vec<Range<u64>>,
    /// How many those are.
    pub rows: u64,
}

/// The pages of one column that hold a piece's rows.
pub struct PieceChunk<'l> {
    pub chunk: Chunk,
    stored: &'l StoredLeaf,
    count: u64,
    /// Counted from the first row of the pages.
    kept: Cow<'l, [Range<u64>]>,
}

impl PieceChunk<'_> {
    pub fn rows(&self) -> Rows<'_> {
        Rows { leaf: self.stored.leaf, levels: self.stored.levels.as_deref(), count: self.count, wanted: &self.kept }
    }
}

impl<'p, 'a> LoadedPiece<'p, 'a> {
    /// Reads a piece that is a whole row group at once. Of any other it reads just the pages that are asked for.
    pub fn new(piece: &'p Piece<'a>) -> Result<Self> {
        if piece.rows == piece.whole { Self::in_sequence(piece) } else { Ok(Self::for_few_columns(piece)) }
    }

    /// For pieces that are loaded one after another. Their row group is read once, and held until the last has it.
    pub fn in_sequence(piece: &'p Piece<'a>) -> Result<Self> {
        let window = piece.input.reader.load_shared(piece.row_group, piece.row_count())?;
        Ok(Self { window, ..Self::for_few_columns(piece) })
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

    /// Where one of the output's leaves gets its values from.
    pub fn source(&self, leaf: usize) -> &'p Source {
        &self.piece.input.binding[leaf]
    }

    pub fn chunk<'l>(&'l self, stored: &'l StoredLeaf) -> Result<PieceChunk<'l>> {
        let Piece { input, row_group, whole, rows } = self.piece;
        let wanted = rows.start - whole.start..rows.end - whole.start;
        let Pages { chunk, rows } = input.reader.pages(&self.window, *row_group, stored, wanted)?;
        let mut kept = Cow::from(&self.kept);
        if rows.start > 0 {
            kept = self.kept.iter().map(|range| range.start - rows.start..range.end - rows.start).collect();
        }
        Ok(PieceChunk { chunk, stored, count: rows.end - rows.start, kept })
    }

    /// The share that these pieces have of the uncompressed bytes that footers claim for one of the output's leaves.
    pub fn bytes_of_all(pieces: &[Self], leaf: usize) -> u64 {
        let stored = pieces.iter().filter_map(|loaded| Some((loaded.piece, loaded.source(leaf).stored()?)));
        let bytes = stored.map(|(piece, stored)| piece.uncompressed_bytes(stored.column));
        bytes.fold(0, u64::saturating_add)
    }

    /// How far the chunk's footer is believed.
    pub fn trust(&self, stored: &StoredLeaf) -> Trust {
        Trust::of(&self.piece.input.reader.metadata, self.piece.row_group, stored.column, stored.leaf)
    }

    /// Appends the kept rows of one of the output's leaves.
    pub fn decode(&self, leaf: usize, column: &mut Decoded, codecs: &mut Codecs) -> Result<()> {
        let file = self.piece.input.file;
        let rows = self.rows as usize;
        match self.source(leaf) {
            Source::Stored(stored) => self.decode_stored(stored, column, codecs)?,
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

    fn decode_stored(&self, stored: &StoredLeaf, column: &mut Decoded, codecs: &mut Codecs) -> Result<()> {
        let part = self.chunk(stored)?;
        column.push_chunk(&part.chunk, &part.rows(), codecs).map_err(|error| self.piece.input.reader.blame(error))
    }

    fn decode_widened(
        &self,
        stored: &StoredLeaf,
        widening: Widening,
        column: &mut Decoded,
        codecs: &mut Codecs,
    ) -> Result<()> {
        let mut narrow = Decoded::new(Leaf { max_definition: 1, ..stored.leaf });
        self.decode_stored(stored, &mut narrow, codecs)?;
        match widening {
            Widening::Signed => push_widened(&narrow, column, |n| i64::from(i32::from_le_bytes(n)).to_le_bytes()),
            Widening::Unsigned => push_widened(&narrow, column, |n| i64::from(u32::from_le_bytes(n)).to_le_bytes()),
            Widening::Float => push_widened(&narrow, column, |n| f64::from(f32::from_le_bytes(n)).to_le_bytes()),
            Widening::HalfToFloat => push_widened(&narrow, column, |n| f16::from_le_bytes(n).to_f32().to_le_bytes()),
            Widening::HalfToDouble => push_widened(&narrow, column, |n| f16::from_le_bytes(n).to_f64().to_le_bytes()),
        }
        Ok(())
    }
}

/// Appends the rows of `narrow` to `wide`, each value as `widen` gives it.
fn push_widened<const NARROW: usize, const WIDE: usize>(
    narrow: &Decoded,
    wide: &mut Decoded,
    widen: impl Fn([u8; NARROW]) -> [u8; WIDE],
) {
    let mut since_last_null = Vec::new();
    narrow.for_each_value(|_, value| match value.and_then(<[u8]>::first_chunk) {
        Some(&bytes) => since_last_null.push(widen(bytes)),
        None => {
            wide.push_values(since_last_null.drain(..));
            wide.push_nulls(1);
        }
    });
    wide.push_values(since_last_null.into_iter());
}
