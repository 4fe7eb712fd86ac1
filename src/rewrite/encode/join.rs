//! Joins pieces into one row group. For each column of each piece, it chooses to copy, to stitch or to recode.

use std::cmp::Reverse;

use crc32fast::Hasher;
use parking_lot::Mutex;

use super::buffers::{Buffers, ColumnEncoder};
use super::recode_choice::{RecodeChoices, Saving, worth_taking};
use super::row_group::{BytesByMethod, RowGroup};
use crate::model::quota::{Cores, Permit};
use crate::model::{Cancel, FieldId, Result, parallel};
use crate::parquet::{Chunk, Decoded};
use crate::rewrite::columns::{FileLayout, Source};
use crate::rewrite::input::{LoadedPiece, PieceChunk};

/// Chunks of fewer rows and fewer uncompressed bytes than these would slow scans, so they are recoded.
pub const STITCHED_ROWS: u64 = 4096;
const STITCHED_BYTES: u64 = 20 << 10;
/// So few row groups of more rows fit into memory at once that cores would be idle.
const LARGE_ROWS: u64 = 1 << 18;

/// Joins pieces into row groups of one layout.
pub struct Joiner<'a> {
    pub layout: &'a FileLayout,
    pub recode_choices: &'a RecodeChoices,
    pub buffers: &'a Buffers,
    pub cores: &'a Cores,
    /// How many may build one large row group.
    pub threads: usize,
    pub cancel: &'a Cancel,
    pub check_pages: bool,
    pub is_sorting: bool,
}

/// The cheapest way that the chunks of a column may take.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Copy,
    Stitch,
    Recode,
}

struct JoinedColumn {
    number: usize,
    chunk: Chunk,
    by_method: BytesByMethod,
    /// Whether it kept pages of values, and nobody knows yet whether a dictionary would be smaller.
    is_untried: bool,
}

impl Joiner<'_> {
    pub fn join(&self, pieces: &[LoadedPiece], core: Permit) -> Result<RowGroup> {
        let mut group = RowGroup {
            rows: pieces.iter().map(|loaded| loaded.rows).sum(),
            chunks: Vec::new(),
            deletes: LoadedPiece::deletes_of_all(pieces),
            first_id: first_id(pieces),
            id_checksum: if self.is_sorting { self.id_checksum(pieces)? } else { Hasher::new() },
            by_method: BytesByMethod::default(),
        };
        let (columns, _core) = if group.rows <= LARGE_ROWS {
            (self.columns(0..self.layout.targets.len(), pieces, group.rows)?, core)
        } else {
            drop(core);
            (self.columns_side_by_side(pieces, group.rows)?, self.cores.take())
        };
        let mut untried = Vec::new();
        for column in columns {
            if column.is_untried {
                untried.push(column.number);
            }
            group.by_method.add(column.by_method);
            group.chunks.push(column.chunk);
        }
        if !untried.is_empty() {
            let mut encoder = self.buffers.take_encoder(self.layout);
            self.try_dictionaries(pieces, &untried, &mut group, &mut encoder)?;
            self.buffers.give_back_encoder(encoder);
        }
        Ok(group)
    }

    fn id_checksum(&self, pieces: &[LoadedPiece]) -> Result<Hasher> {
        let Some(leaf) = self.layout.position(FieldId::ROW_ID) else { return Ok(Hasher::new()) };
        let mut ids = Decoded::new(self.layout.targets[leaf].leaf);
        let mut codecs = self.layout.settings.codecs();
        for loaded in pieces {
            loaded.decode(leaf, &mut ids, &mut codecs)?;
        }
        Ok(ids.checksum())
    }

    /// Builds the largest first. Each thread joins in when it gets a core, so the caller must hold none.
    fn columns_side_by_side(&self, pieces: &[LoadedPiece], rows: u64) -> Result<Vec<JoinedColumn>> {
        let mut numbers = Vec::from_iter(0..self.layout.targets.len());
        numbers.sort_by_cached_key(|&number| Reverse(LoadedPiece::bytes_of_all(pieces, number)));
        let threads = self.threads.min(numbers.len());
        let waiting = Mutex::new(numbers.into_iter());
        let work = |_: &()| {
            let _core = self.cores.take();
            self.columns(std::iter::from_fn(|| waiting.lock().next()), pieces, rows)
        };
        let mut columns = Vec::from_iter(parallel::collect(threads, &vec![(); threads], work)?.into_iter().flatten());
        columns.sort_by_key(|column| column.number);
        Ok(columns)
    }

    fn columns(
        &self,
        numbers: impl Iterator<Item = usize>,
        pieces: &[LoadedPiece],
        rows: u64,
    ) -> Result<Vec<JoinedColumn>> {
        let mut encoder = self.buffers.take_encoder(self.layout);
        let mut columns = Vec::new();
        for number in numbers {
            let recode_choices = self.recode_choices.recodes(self.layout.targets[number].field, rows);
            let way = match recode_choices {
                _ if pieces.len() == 1 => Way::Copy,
                Some(true) => Way::Recode,
                Some(false) | None => Way::Stitch,
            };
            let mut by_method = BytesByMethod::default();
            let chunk = self.chunk(number, pieces, way, &mut encoder, &mut by_method)?;
            // Within one piece, its writer has already seen whether values repeat.
            let is_untried =
                way == Way::Stitch && recode_choices.is_none() && by_method.stitched > 0 && !chunk.is_all_dictionary();
            columns.push(JoinedColumn { number, chunk, by_method, is_untried });
        }
        self.buffers.give_back_encoder(encoder);
        Ok(columns)
    }

    fn chunk(
        &self,
        number: usize,
        pieces: &[LoadedPiece],
        way: Way,
        encoder: &mut ColumnEncoder,
        by_method: &mut BytesByMethod,
    ) -> Result<Chunk> {
        self.cancel.check()?;
        encoder.start(self.layout, number, self.check_pages);
        let ColumnEncoder { builder, codecs } = encoder;
        if way == Way::Recode || pieces.iter().all(|loaded| loaded.rows < STITCHED_ROWS) {
            builder.rows().reserve(LoadedPiece::bytes_of_all(pieces, number));
        }
        for loaded in pieces {
            let Source::Stored(stored) = loaded.source(number) else {
                loaded.decode(number, builder.rows(), codecs)?;
                continue;
            };
            let part = loaded.chunk(stored)?;
            let bytes = part.chunk.bytes();
            let trust = loaded.trust(stored);
            let blame = |error| loaded.piece.input.reader.blame(error);
            if !self.may_keep_pages(number, &part, way) {
                builder.rows().push_chunk(&part.chunk, &part.rows(), codecs).map_err(blame)?;
                by_method.recoded += bytes;
                continue;
            }
            if way == Way::Copy
                && let Some(copy) = builder.copy(&part.chunk, &part.rows(), trust, codecs).map_err(blame)?
            {
                by_method.copied += bytes;
                return Ok(copy);
            }
            let recoded_share = builder.stitch(&part.chunk, &part.rows(), trust, codecs).map_err(blame)?;
            let changes_codec = part.chunk.codec != self.layout.settings.codec;
            let recoded = if changes_codec { bytes } else { (bytes as f64 * recoded_share) as u64 };
            by_method.recoded += recoded;
            by_method.stitched += bytes - recoded;
        }
        builder.finish(codecs)
    }

    fn may_keep_pages(&self, number: usize, part: &PieceChunk, way: Way) -> bool {
        let target = &self.layout.targets[number];
        let rows = part.rows().wanted_count();
        let bytes = part.chunk.uncompressed_bytes();
        // DuckDB writes row ids plain, and as deltas they take far less.
        if target.field == FieldId::ROW_ID && target.leaf.modern && bytes >= 8 * rows {
            return false;
        }
        let least = |size: u64| if part.chunk.codec.builds_tables() { size + size / 2 } else { size };
        match way {
            Way::Copy => true,
            Way::Stitch => rows >= least(STITCHED_ROWS) || bytes >= least(STITCHED_BYTES),
            Way::Recode => false,
        }
    }

    /// Recodes the fewest of these columns that bring the row group close to its best size, and notes the choice.
    fn try_dictionaries(
        &self,
        pieces: &[LoadedPiece],
        columns: &[usize],
        group: &mut RowGroup,
        encoder: &mut ColumnEncoder,
    ) -> Result<()> {
        let mut savings = Vec::new();
        for &column in columns {
            self.cancel.check()?;
            encoder.start(self.layout, column, self.check_pages);
            for loaded in pieces {
                loaded.decode(column, encoder.builder.rows(), &mut encoder.codecs)?;
            }
            if encoder.builder.rows().may_repeat() {
                savings.push(Saving::new(column, &group.chunks[column], encoder.builder.finish(&mut encoder.codecs)?));
            }
        }
        let taken = worth_taking(savings, &group.chunks);
        for &column in columns {
            let recode = taken.iter().any(|saving| saving.column == column);
            self.recode_choices.note(self.layout.targets[column].field, group.rows, recode);
        }
        for saving in taken {
            group.chunks[saving.column] = saving.recoded;
        }
        Ok(())
    }
}

/// The id of the first row, as the catalog counts it.
fn first_id(pieces: &[LoadedPiece]) -> Option<i64> {
    let piece = pieces.first()?.piece;
    Some(piece.input.file.row_id_start? + piece.rows.start as i64)
}
