//! Builds one row group of an output. For each column of each piece, it chooses to copy, to stitch or to recode.

use std::ops::Range;

use parking_lot::Mutex;

use super::advice::Advice;
use super::layout::Layout;
use super::pieces::Piece;
use super::reader::Window;
use super::row_ids::without_ids;
use crate::model::{Cancel, Delete, FieldId, Method, Result, SnapshotId};
use crate::parquet::{Chunk, Codecs, Recoder, Rows, can_stitch, footer, stitch};

/// Chunks of fewer rows and fewer uncompressed bytes than these would slow scans, so they are recoded.
pub const STITCHED_ROWS: u64 = 4096;
const STITCHED_BYTES: u64 = 20 << 10;
/// The shares of a row group's bytes that may be left unsaved in order to stitch: in storage, and for a scan to
/// decompress.
const WASTE: [f64; 2] = [0.05, 0.10];

pub struct RowGroup {
    pub rows: u64,
    pub chunks: Vec<Chunk>,
    /// The deleted rows that it keeps, by position in it.
    pub deletes: Vec<Delete>,
    /// The id of its first row, as the catalog counts it.
    pub first_id: Option<i64>,
    /// The input bytes that were copied, stitched and recoded.
    pub effort: [u64; 3],
}

pub struct Builder<'a> {
    pub layout: &'a Layout,
    pub drop_before: SnapshotId,
    pub advice: &'a Advice,
    pub cancel: &'a Cancel,
    /// Idle ones. Memory that is new to the process costs about as much as recoding into it.
    pub recoders: &'a Mutex<Vec<Recoder>>,
}

/// A piece whose bytes are at hand.
pub struct Loaded<'p, 'a> {
    piece: &'p Piece<'a>,
    window: Window,
    kept: Vec<Range<u64>>,
    rows: u64,
    /// Whether its chunks can be taken as they are, statistics included.
    intact: bool,
}

struct Tools {
    recoder: Recoder,
    codecs: Codecs,
    effort: [u64; 3],
}

impl Builder<'_> {
    pub fn load<'p, 'a>(&self, pieces: &'p [Piece<'a>]) -> Result<Vec<Loaded<'p, 'a>>> {
        let load = |piece: &'p Piece<'a>| {
            let (reader, kept) = (&piece.input.reader, piece.kept(self.drop_before));
            let rows = kept.iter().map(|range| range.end - range.start).sum();
            let intact = rows == piece.whole.end - piece.whole.start && footer::is_trusted(&reader.metadata);
            Ok(Loaded { piece, window: reader.load(piece.row_group)?, kept, rows, intact })
        };
        pieces.iter().map(load).collect()
    }

    pub fn build(&self, pieces: &[Loaded]) -> Result<RowGroup> {
        let (layout, mut rows, mut deletes) = (self.layout, 0, Vec::new());
        for Loaded { piece, rows: kept, .. } in pieces {
            let mut dropped = 0;
            for &Delete { position, snapshot } in piece.deletes() {
                if snapshot < self.drop_before {
                    dropped += 1;
                } else {
                    deletes.push(Delete { position: rows + position - piece.rows.start - dropped, snapshot });
                }
            }
            rows += kept;
        }
        let recoder = self.recoders.lock().pop().unwrap_or_else(|| Recoder::new(layout.targets[0].leaf));
        let mut tools = Tools { recoder, codecs: layout.options.codecs(), effort: [0; 3] };
        let (mut chunks, mut untried) = (Vec::new(), Vec::new());
        for (number, target) in layout.targets.iter().enumerate() {
            let (recode, before) = (self.advice.recodes(target.field, rows), tools.effort[Method::Stitch as usize]);
            let chunk = self.column(number, pieces, recode == Some(true), &mut tools)?;
            if recode.is_none() && tools.effort[Method::Stitch as usize] > before && !chunk.is_all_dictionary() {
                untried.push(number);
            }
            chunks.push(chunk);
        }
        let effort = tools.effort;
        let recoded = self.try_dictionaries(pieces, &untried, &mut chunks, &mut tools)?;
        for number in untried {
            self.advice.note(layout.targets[number].field, rows, recoded.contains(&number));
        }
        self.recoders.lock().push(tools.recoder);
        let first_id =
            pieces.first().and_then(|first| Some(first.piece.input.file.row_id_start? + first.piece.rows.start as i64));
        Ok(RowGroup { rows, chunks, deletes, first_id, effort })
    }

    fn column(&self, number: usize, pieces: &[Loaded], recode: bool, tools: &mut Tools) -> Result<Chunk> {
        self.cancel.check()?;
        let leaf = self.layout.targets[number].leaf;
        tools.recoder.start(leaf);
        // Each part, with the piece that is to blame if it is damaged.
        let (mut parts, mut origins) = (Vec::new(), Vec::new());
        for piece in pieces {
            let Some(chunk) = self.take(number, piece, recode, pieces.len() == 1, tools)? else { continue };
            if !tools.recoder.is_empty() {
                parts.push(tools.recoder.finish(&mut tools.codecs)?);
            }
            parts.push(chunk);
            origins.resize(parts.len(), &piece.piece.input.reader);
        }
        let Some(&last) = origins.last() else { return tools.recoder.finish(&mut tools.codecs) };
        if !tools.recoder.is_empty() {
            parts.push(tools.recoder.finish(&mut tools.codecs)?);
        }
        stitch(leaf, parts, &mut tools.codecs).map_err(|(part, error)| origins.get(part).unwrap_or(&last).blame(error))
    }

    /// Gives a piece's chunk if it can be stitched, and else passes its rows to the recoder.
    fn take(
        &self,
        number: usize,
        loaded: &Loaded,
        recode: bool,
        alone: bool,
        tools: &mut Tools,
    ) -> Result<Option<Chunk>> {
        let (Loaded { piece, window, kept, rows, intact }, target) = (loaded, &self.layout.targets[number]);
        let (file, reader, recoder) = (piece.input.file, &piece.input.reader, &mut tools.recoder);
        let Some(source) = &piece.input.binding[number] else {
            match target.field {
                FieldId::SNAPSHOT_ID => recoder.push_constant(&file.begin.0.to_le_bytes(), *rows as usize),
                FieldId::ROW_ID => {
                    let first =
                        file.row_id_start.ok_or_else(|| without_ids(&file.stored.path))? + piece.whole.start as i64;
                    kept.iter().for_each(|range| recoder.push_integers(range.clone().map(|row| first + row as i64)));
                }
                _ => recoder.push_nulls(*rows as usize),
            }
            return Ok(None);
        };
        let chunk = reader.chunk(window, piece.row_group, source.column, source.leaf)?;
        let least = |size: u64| if chunk.codec.builds_tables() { size + size / 2 } else { size };
        let large = *rows >= least(STITCHED_ROWS) || chunk.uncompressed_bytes() >= least(STITCHED_BYTES);
        // DuckDB writes row ids plain, and as deltas they take far less.
        let plain_ids = target.field == FieldId::ROW_ID && target.leaf.modern && chunk.uncompressed_bytes() >= 8 * rows;
        let worthwhile = !plain_ids && (alone || (large && !recode));
        if *intact && worthwhile && source.levels.is_none() && can_stitch(target.leaf, &chunk, tools.codecs.output) {
            tools.effort[if alone { Method::Copy } else { Method::Stitch } as usize] += chunk.bytes();
            return Ok(Some(chunk));
        }
        tools.effort[Method::Recode as usize] += chunk.bytes();
        let rows = Rows {
            leaf: source.leaf,
            levels: source.levels.as_deref(),
            count: piece.whole.end - piece.whole.start,
            wanted: kept,
        };
        recoder.push_chunk(&chunk, &rows, &mut tools.codecs).map_err(|error| reader.blame(error))?;
        Ok(None)
    }

    /// Recodes the fewest of these columns that bring the row group close to its best size, and names them.
    fn try_dictionaries(
        &self,
        pieces: &[Loaded],
        columns: &[usize],
        chunks: &mut [Chunk],
        tools: &mut Tools,
    ) -> Result<Vec<usize>> {
        let mut better = Vec::new();
        for &number in columns {
            self.cancel.check()?;
            tools.recoder.start(self.layout.targets[number].leaf);
            pieces.iter().try_for_each(|piece| self.take(number, piece, true, false, tools).map(drop))?;
            if tools.recoder.may_repeat() {
                let recoded = tools.recoder.finish(&mut tools.codecs)?;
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
