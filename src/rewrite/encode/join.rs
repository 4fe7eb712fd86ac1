//! Joins pieces into one row group. For each column of each piece, it chooses to copy, to stitch or to recode.

use super::advice::Advice;
use super::buffers::Buffers;
use super::row_group::{Effort, RowGroup};
use crate::model::{Cancel, FieldId, Result};
use crate::parquet::{Chunk, Codecs, Decoded, can_stitch, footer, stitch};
use crate::rewrite::columns::{Layout, Source};
use crate::rewrite::input::LoadedPiece;

/// Chunks of fewer rows and fewer uncompressed bytes than these would slow scans, so they are recoded.
pub const STITCHED_ROWS: u64 = 4096;
const STITCHED_BYTES: u64 = 20 << 10;
/// The shares of a row group's bytes that may be left unsaved in order to stitch: in storage, and for a scan to
/// decompress.
const WASTE: [f64; 2] = [0.05, 0.10];

pub struct Joiner<'a> {
    pub layout: &'a Layout,
    pub advice: &'a Advice,
    pub buffers: &'a Buffers,
    pub cancel: &'a Cancel,
    pub check_pages: bool,
}

struct Tools {
    recoded: Decoded,
    codecs: Codecs,
    effort: Effort,
}

impl Tools {
    /// Encodes the rows that were gathered, and begins the same column anew.
    fn finish_recoded(&mut self) -> Result<Chunk> {
        let chunk = self.recoded.encode(&mut self.codecs)?;
        self.recoded.start(self.recoded.leaf());
        Ok(chunk)
    }
}

impl Joiner<'_> {
    pub fn join(&self, pieces: &[LoadedPiece]) -> Result<RowGroup> {
        let layout = self.layout;
        let rows = pieces.iter().map(|loaded| loaded.rows).sum();
        let deletes = LoadedPiece::deletes_of_all(pieces);
        let recoded = self.buffers.take(layout.targets[0].leaf);
        let mut tools = Tools { recoded, codecs: layout.settings.codecs(), effort: Effort::default() };
        let mut chunks = Vec::new();
        let mut untried = Vec::new();
        for (number, target) in layout.targets.iter().enumerate() {
            let recode = self.advice.recodes(target.field, rows);
            let stitched_before = tools.effort.stitched;
            let chunk = self.column(number, pieces, recode == Some(true), &mut tools)?;
            if recode.is_none() && tools.effort.stitched > stitched_before && !chunk.is_all_dictionary() {
                untried.push(number);
            }
            chunks.push(chunk);
        }
        let effort = tools.effort;
        let recoded = self.try_dictionaries(pieces, &untried, &mut chunks, &mut tools)?;
        for number in untried {
            self.advice.note(layout.targets[number].field, rows, recoded.contains(&number));
        }
        self.buffers.give_back(tools.recoded);
        let first_id =
            pieces.first().and_then(|first| Some(first.piece.input.file.row_id_start? + first.piece.rows.start as i64));
        Ok(RowGroup { rows, chunks, deletes, first_id, effort })
    }

    fn column(&self, number: usize, pieces: &[LoadedPiece], recode: bool, tools: &mut Tools) -> Result<Chunk> {
        self.cancel.check()?;
        let leaf = self.layout.targets[number].leaf;
        tools.recoded.start(leaf);
        let mut parts = Vec::new();
        // For each part, the input that is to blame if it is damaged.
        let mut origins = Vec::new();
        for loaded in pieces {
            let Some(chunk) = self.take(number, loaded, recode, pieces.len() == 1, tools)? else { continue };
            if !tools.recoded.is_empty() {
                parts.push(tools.finish_recoded()?);
            }
            parts.push(chunk);
            origins.resize(parts.len(), &loaded.piece.input.reader);
        }
        let Some(&last) = origins.last() else { return tools.finish_recoded() };
        if !tools.recoded.is_empty() {
            parts.push(tools.finish_recoded()?);
        }
        stitch(leaf, parts, &mut tools.codecs).map_err(|(part, error)| origins.get(part).unwrap_or(&last).blame(error))
    }

    /// Gives a piece's chunk if it can be stitched, and else decodes its rows.
    fn take(
        &self,
        number: usize,
        loaded: &LoadedPiece,
        recode: bool,
        alone: bool,
        tools: &mut Tools,
    ) -> Result<Option<Chunk>> {
        let target = &self.layout.targets[number];
        let Source::Stored(stored) = loaded.source(number) else {
            loaded.decode(number, &mut tools.recoded, &mut tools.codecs)?;
            return Ok(None);
        };
        let chunk = loaded.chunk(stored)?;
        let least = |size: u64| if chunk.codec.builds_tables() { size + size / 2 } else { size };
        let large = loaded.rows >= least(STITCHED_ROWS) || chunk.uncompressed_bytes() >= least(STITCHED_BYTES);
        // DuckDB writes row ids plain, and as deltas they take far less.
        let plain_ids =
            target.field == FieldId::ROW_ID && target.leaf.modern && chunk.uncompressed_bytes() >= 8 * loaded.rows;
        let worthwhile = !plain_ids && (alone || (large && !recode));
        let intact = loaded.is_whole() && footer::is_trusted(&loaded.piece.input.reader.metadata);
        if intact && worthwhile && stored.levels.is_none() && can_stitch(target.leaf, &chunk, tools.codecs.output) {
            if alone {
                tools.effort.copied += chunk.bytes();
            } else {
                tools.effort.stitched += chunk.bytes();
            }
            return Ok(Some(chunk));
        }
        tools.effort.recoded += chunk.bytes();
        loaded.decode_chunk(&chunk, stored, &mut tools.recoded, &mut tools.codecs)?;
        Ok(None)
    }

    /// Recodes the fewest of these columns that bring the row group close to its best size, and names them.
    fn try_dictionaries(
        &self,
        pieces: &[LoadedPiece],
        columns: &[usize],
        chunks: &mut [Chunk],
        tools: &mut Tools,
    ) -> Result<Vec<usize>> {
        let mut better = Vec::new();
        for &number in columns {
            self.cancel.check()?;
            tools.recoded.start(self.layout.targets[number].leaf);
            for loaded in pieces {
                loaded.decode(number, &mut tools.recoded, &mut tools.codecs)?;
            }
            if tools.recoded.may_repeat() {
                let recoded = tools.finish_recoded()?;
                let (old, new) = (sizes(&chunks[number]), sizes(&recoded));
                better.push(([0, 1].map(|size| old[size].saturating_sub(new[size])), number, recoded));
            }
        }
        better.sort_by_key(|column| column.0);
        let mut spare = [0, 1].map(|size| {
            let all: u64 = chunks.iter().map(|chunk| sizes(chunk)[size]).sum();
            (all - better.iter().map(|column| column.0[size]).sum::<u64>()) as f64 * WASTE[size]
        });
        let mut taken = Vec::new();
        for (saving, number, recoded) in better {
            spare = [0, 1].map(|size| spare[size] - saving[size] as f64);
            if spare.iter().any(|&left| left < 0.0) {
                chunks[number] = recoded;
                taken.push(number);
            }
        }
        Ok(taken)
    }
}

fn sizes(chunk: &Chunk) -> [u64; 2] {
    [chunk.bytes(), chunk.uncompressed_bytes()]
}
