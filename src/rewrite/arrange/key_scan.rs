//! Reads only the keys of a task's rows, to learn how they lie.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::concatenate::{Concatenation, RowSource};
use super::decoded_rows::DecodedRows;
use super::key_bytes::{KeyBytes, KeyPart, QuickKey};
use super::row_keys::{RowKeys, Sections};
use super::spill_buffer::{BufferedRows, SpillBuffer};
use super::tiles::Point;
use crate::model::size::MIB;
use crate::model::{DataFile, parallel};
use crate::rewrite::input::{AttemptError, Input, Inputs, LoadedPiece, Piece, PieceSize, Wanted};
use crate::rewrite::limits::{SMALL_FILE, TaskShare};

/// With so many samples, the size of a slice is off by about 3%.
const SAMPLES_PER_SLICE: u64 = 1024;
/// The memory that a sample takes beside its key.
const SAMPLE_OVERHEAD: u64 = 64;
/// The most sampled rows from which tiles are cut.
const POINTS: u64 = 1 << 16;
/// An output is cut between slices, so there are at least so many to one that has the target size.
const SLICES_PER_OUTPUT: u64 = 8;
/// Smaller slices would cost more than their rows.
const LEAST_SLICE_ROWS: u64 = 256;
/// The memory that a row takes while it is sorted, beside its values: its id, its key's place and its pick.
const ROW_OVERHEAD: u64 = 48;

/// With more ascents than this, a block counts as being in no order.
const MOST_ASCENTS: usize = 256;

/// A row's place before the sort, which decides between rows with equal keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub block: u32,
    pub row: u32,
}

/// A row's place in the sorted order.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub key: Vec<u8>,
    pub origin: Origin,
}

/// A row that stands for its neighbours when slices are cut.
pub struct SampledRow {
    pub rank: Rank,
    /// See `RowKeys::lead_length`.
    pub lead_length: usize,
    /// How many rows it stands for.
    pub rows: u64,
}

/// About a row group of rows, which are decoded together.
pub struct Block<'a> {
    pub number: u32,
    pub pieces: Vec<WaitingPiece<'a>>,
    pub size: PieceSize,
    pub lowest: Rank,
    pub highest: Rank,
    /// Its rows as ranges that are each in order, if there are few of those.
    pub ascents: Option<Vec<Range<u32>>>,
    pub sample: Vec<SampledRow>,
    pub rows_by_section: BTreeMap<usize, u64>,
    /// As the key scan decoded them, if they could be kept.
    pub key_columns: Option<BufferedRows>,
}

/// The ranks that lie within each of some blocks. Those blocks will all be in the spill buffer at once, so keeping their
/// key columns from the key scan on adds little to the sort's peak of memory.
#[derive(Default)]
struct Overlap(Mutex<Option<Range<Rank>>>);

impl Overlap {
    /// Adds a block, unless no rank would be left. It says whether it did.
    fn add(&self, lowest: &Rank, highest: &Rank) -> bool {
        let mut overlap = self.0.lock();
        let narrowed = match &*overlap {
            Some(ranks) => lowest.max(&ranks.start).clone()..highest.min(&ranks.end).clone(),
            None => lowest.clone()..highest.clone(),
        };
        if narrowed.is_empty() {
            return false;
        }
        *overlap = Some(narrowed);
        true
    }
}

impl Block<'_> {
    pub fn is_sorted(&self) -> bool {
        self.ascents.as_ref().is_some_and(|ascents| ascents.len() == 1)
    }
}

impl<'a> RowSource<'a> {
    /// Decodes some leaves of each block, and collects what `look` makes of its number, its pieces and those leaves.
    fn visit_blocks<T: Send>(
        &self,
        leaves: &[usize],
        look: impl Fn(u32, Vec<Piece<'a>>, DecodedRows) -> T + Sync,
    ) -> Result<Vec<T>, AttemptError> {
        let visit = |(number, pieces): (u32, Result<Vec<Piece<'a>>, AttemptError>)| {
            let pieces = pieces?;
            let _core = self.inputs.core_for_reading();
            let loaded: Vec<_> = pieces.iter().map(LoadedPiece::for_few_columns).collect();
            let mut rows = DecodedRows::empty(self.layout);
            rows.decode(&loaded, self.layout, leaves.iter().copied())?;
            Ok(look(number, pieces, rows))
        };
        std::thread::scope(|scope| {
            let blocks = Concatenation::new(self.inputs.open_all(scope, Wanted::FewColumns), self.most());
            parallel::try_map(scope, self.share.threads(), (0..).zip(blocks), visit).collect()
        })
    }

    /// Describes each block by its keys.
    pub(super) fn scan_keys(
        &self,
        row_keys: &RowKeys,
        spill_buffer: &SpillBuffer,
    ) -> Result<Vec<Block<'a>>, AttemptError> {
        let open_inputs = OpenInputLimit::new(self.share);
        let overlap = Overlap::default();
        self.visit_blocks(&row_keys.leaves(), |number, pieces, rows| {
            let keys = row_keys.of_all(&rows);
            let rank_of =
                |row: usize| Rank { key: keys.get(row).into(), origin: Origin { block: number, row: row as u32 } };
            let size = pieces.iter().map(Piece::size).fold(PieceSize::default(), PieceSize::plus);
            let wanted_step = self.slice_rows(size) / SAMPLES_PER_SLICE;
            let step = wanted_step.max(self.affordable_step(&keys)).max(1);
            let mut sample = Vec::new();
            for row in one_in_each(step, rows.count, number) {
                sample.push(SampledRow {
                    rank: rank_of(row),
                    lead_length: row_keys.lead_length(&rows, row),
                    rows: step,
                });
            }
            let ascents = ascents(&keys);
            // Of equal keys, the first is the lowest and the last is the highest.
            let lowest = ascents.iter().map(|rows| rows.start as usize).min_by_key(|&row| keys.quick(row));
            let highest = ascents.iter().map(|rows| rows.end as usize - 1).max_by_key(|&row| keys.quick(row));
            let lowest = rank_of(lowest.unwrap_or(0));
            let highest = rank_of(highest.unwrap_or(0));
            let key_columns = if overlap.add(&lowest, &highest) { spill_buffer.keep(rows) } else { None };
            Block {
                number,
                pieces: pieces.into_iter().map(|piece| open_inputs.keep_or_close(piece)).collect(),
                size,
                lowest,
                highest,
                ascents: if ascents.len() <= MOST_ASCENTS { Some(ascents) } else { None },
                sample,
                rows_by_section: rows_by_section(&keys, row_keys),
                key_columns,
            }
        })
    }

    /// Rows from all over the inputs, each with its value of each key.
    pub(super) fn sample_points(&self, parts: &[KeyPart]) -> Result<Vec<Point>, AttemptError> {
        let mut leaves: Vec<_> = parts.iter().map(|part| part.leaf).collect();
        leaves.sort_unstable();
        leaves.dedup();
        // The keys' lengths are not known yet, and all blocks need one step. A row's stored size stands in for them.
        let point_bytes = SAMPLE_OVERHEAD * parts.len() as u64 + self.input_bytes() / self.input_rows();
        let step = self.input_rows().div_ceil(POINTS.min(self.sample_memory() / point_bytes).max(1));
        let by_block = self.visit_blocks(&leaves, |number, _, rows| {
            let mut points = Vec::new();
            for row in one_in_each(step, rows.count, number) {
                let mut point = vec![Vec::new(); parts.len()];
                for (part, value) in parts.iter().zip(&mut point) {
                    part.append(&rows, row, value);
                }
                points.push(point);
            }
            points
        })?;
        Ok(by_block.into_iter().flatten().collect())
    }

    /// The most rows in a slice, where rows are like those of this load.
    pub(super) fn slice_rows(&self, size: PieceSize) -> u64 {
        let rows_within = |most: u64, bytes: u64| (size.rows as f64 * most as f64 / bytes.max(1) as f64) as u64;
        let most = self.most();
        // A value from a dictionary takes four bytes in memory, however few it takes in a page.
        let memory = size.decoded.saturating_add(size.rows * (ROW_OVERHEAD + 4 * self.layout.targets.len() as u64));
        let mut rows = rows_within(most.memory, memory).min(rows_within(most.decoded, size.decoded));
        if self.input_bytes() > self.task.largest_output() {
            rows = rows.min(rows_within(self.task.target / SLICES_PER_OUTPUT, size.stored));
        }
        rows.max(LEAST_SLICE_ROWS).min(most.rows)
    }

    fn input_rows(&self) -> u64 {
        self.task.input_rows().max(1)
    }

    fn input_bytes(&self) -> u64 {
        self.task.input_bytes()
    }

    fn sample_memory(&self) -> u64 {
        (self.share.memory() / 16).min(32 * MIB)
    }

    /// The rows for each sample at which all samples fit their memory, if all keys are like these.
    fn affordable_step(&self, keys: &KeyBytes) -> u64 {
        let sample_bytes = SAMPLE_OVERHEAD + (keys.bytes.len() / keys.count()) as u64;
        self.input_rows().saturating_mul(sample_bytes) / self.sample_memory().max(1)
    }
}

/// One row of each `step` rows, at random, so that no rhythm in the data misleads. A task is cut alike in each run.
fn one_in_each(step: u64, rows: usize, seed: u32) -> impl Iterator<Item = usize> {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let step = step as usize;
    (0..rows).step_by(step).map(move |first| first + random.usize(..step)).filter(move |&row| row < rows)
}

/// The rows of a block, cut wherever a key is lower than the one before it.
fn ascents(keys: &KeyBytes) -> Vec<Range<u32>> {
    let mut ascents = Vec::new();
    let mut first = 0;
    let mut previous = QuickKey::new(&[][..]);
    for row in 0..keys.count() {
        let key = keys.quick(row);
        if key < previous {
            ascents.push(first..row as u32);
            first = row as u32;
        }
        previous = key;
    }
    ascents.push(first..keys.count() as u32);
    ascents
}

fn rows_by_section(keys: &KeyBytes, row_keys: &RowKeys) -> BTreeMap<usize, u64> {
    if let Sections::Single = row_keys.sections {
        return [(0, keys.count() as u64)].into();
    }
    let mut rows = BTreeMap::new();
    for key in keys.iter() {
        *rows.entry(row_keys.section_of(key)).or_default() += 1;
    }
    rows
}

/// A piece between the key scan and its turn. Keeping every input open would take memory without bound.
pub enum WaitingPiece<'a> {
    Open(Piece<'a>),
    Closed { file: &'a DataFile, row_group: usize, whole: Range<u64>, rows: Range<u64> },
}

/// Decides which inputs stay open.
pub struct OpenInputLimit {
    room: u64,
    taken: AtomicU64,
}

impl OpenInputLimit {
    pub fn new(share: TaskShare) -> Self {
        Self { room: (share.memory() / 16).min(16 * MIB), taken: AtomicU64::new(0) }
    }

    pub fn keep_or_close<'a>(&self, piece: Piece<'a>) -> WaitingPiece<'a> {
        // A large file holds only its footer and its deletes, which each of its many pieces would read again.
        if piece.input.file.stored.size > SMALL_FILE {
            return WaitingPiece::Open(piece);
        }
        let memory = piece.size().memory;
        if self.taken.fetch_add(memory, Ordering::Relaxed).saturating_add(memory) <= self.room {
            return WaitingPiece::Open(piece);
        }
        WaitingPiece::Closed {
            file: piece.input.file,
            row_group: piece.row_group,
            whole: piece.whole,
            rows: piece.rows,
        }
    }
}

/// Opens the inputs again that were closed meanwhile.
pub fn reopen<'a>(waiting: Vec<WaitingPiece<'a>>, inputs: &Inputs<'a>) -> Result<Vec<Piece<'a>>, AttemptError> {
    let mut pieces: Vec<Piece> = Vec::with_capacity(waiting.len());
    for next in waiting {
        let piece = match next {
            WaitingPiece::Open(piece) => piece,
            WaitingPiece::Closed { file, row_group, whole, rows } => {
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
