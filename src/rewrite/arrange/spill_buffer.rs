//! Where decoded rows wait for their slice: in memory while there is room, and else in a temporary file.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::decoded_rows::DecodedRows;
use crate::model::size::{MIB, show};
use crate::model::{Error, Key, Result};
use crate::parquet::{Cipher, Decoded};
use crate::rewrite::columns::FileLayout;
use crate::rewrite::limits::TaskShare;
use crate::storage::{SpillFile, Spilled, Storage};

/// More memory gains little, since a temporary file mostly stays in the system's cache.
const MOST_ROOM: u64 = 192 * MIB;

pub struct SpillBuffer<'a> {
    layout: &'a FileLayout,
    storage: &'a Storage,
    share: TaskShare,
    held_bytes: Arc<AtomicU64>,
    /// It is made when it is first needed.
    spill: Mutex<Option<Arc<Spill>>>,
}

struct Spill {
    file: SpillFile,
    /// For an encrypted table. Its key is never stored.
    cipher: Option<Cipher>,
}

/// Decoded rows, which count against the spill buffer's room for as long as a slice needs them.
pub struct BufferedRows {
    pub rows: DecodedRows,
    room: Reservation,
}

/// A part of the spill buffer's room, which is given back when this is dropped.
struct Reservation {
    bytes: u64,
    held_bytes: Arc<AtomicU64>,
}

/// The rows of one block that go to one slice, in their order.
pub enum Part {
    Buffered(BufferedPart),
    Spilled(Spilled),
}

/// Some rows of a block that is in memory.
pub struct BufferedPart {
    pub block: Arc<BufferedRows>,
    pub rows: Vec<u32>,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.held_bytes.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

impl<'a> SpillBuffer<'a> {
    pub fn new(layout: &'a FileLayout, storage: &'a Storage, share: TaskShare) -> Self {
        Self { layout, storage, share, held_bytes: Arc::default(), spill: Mutex::default() }
    }

    /// Takes a block's rows, and gives a part for each list of them.
    pub fn put(&self, rows: DecodedRows, lists: Vec<Vec<u32>>) -> Result<Vec<Part>> {
        let block = Arc::new(self.hold(rows));
        let held_bytes = self.held_bytes.load(Ordering::Relaxed);
        let has_room = held_bytes == block.room.bytes || held_bytes <= self.room();
        if !has_room && let Some(spill) = self.spill(held_bytes)? {
            return spill.write(&block.rows, &lists);
        }
        Ok(lists.into_iter().map(|rows| Part::Buffered(BufferedPart { block: Arc::clone(&block), rows })).collect())
    }

    /// Holds rows that could be decoded again, if there is room for them. A low `memory_limit` cannot afford any: the
    /// allocator does not give back the gaps between them, so they cost several times their size.
    pub fn keep(&self, rows: DecodedRows) -> Option<BufferedRows> {
        if self.room() < MOST_ROOM {
            return None;
        }
        let held = self.hold(rows);
        if self.held_bytes.load(Ordering::Relaxed) <= self.room() { Some(held) } else { None }
    }

    /// `buffer` only lends its memory.
    pub fn take(&self, part: Part, buffer: &mut Vec<u8>) -> Result<BufferedPart> {
        let spilled = match part {
            Part::Buffered(part) => return Ok(part),
            Part::Spilled(spilled) => spilled,
        };
        let spill = self.spill.lock().clone().ok_or_else(|| Error::Internal("a temporary file is gone".into()))?;
        spill.file.read(spilled, buffer)?;
        if let Some(cipher) = &spill.cipher {
            *buffer = cipher.unseal(buffer)?;
        }
        let rows = DecodedRows::read_from(buffer, self.layout)?;
        Ok(BufferedPart { rows: (0..rows.count as u32).collect(), block: Arc::new(self.hold(rows)) })
    }

    fn room(&self) -> u64 {
        MOST_ROOM.min(self.share.memory() / 6)
    }

    fn hold(&self, rows: DecodedRows) -> BufferedRows {
        let bytes = rows.memory() + (rows.count * size_of::<u32>()) as u64;
        self.held_bytes.fetch_add(bytes, Ordering::Relaxed);
        BufferedRows { rows, room: Reservation { bytes, held_bytes: Arc::clone(&self.held_bytes) } }
    }

    /// `None` where the user has turned spilling off. The rows then stay in memory, up to the call's whole limit.
    fn spill(&self, held_bytes: u64) -> Result<Option<Arc<Spill>>> {
        let mut spill = self.spill.lock();
        if spill.is_none() {
            let folder = self.storage.temp_directory()?;
            if !folder.is_empty() {
                let cipher = if self.layout.settings.encrypted { Some(Cipher::new(&Key::generate()?)?) } else { None };
                *spill = Some(Arc::new(Spill { file: SpillFile::create(&folder)?, cipher }));
            } else if held_bytes > self.share.memory() {
                return Err(Error::Lake(format!(
                    "sorting these files needs more than {}, and temp_directory is empty; set it, or raise memory_limit",
                    show(self.share.memory())
                )));
            }
        }
        Ok(spill.clone())
    }
}

impl Spill {
    fn write(&self, rows: &DecodedRows, lists: &[Vec<u32>]) -> Result<Vec<Part>> {
        let mut scratch = Decoded::new(rows.columns[0].leaf());
        let mut bytes = Vec::new();
        let mut parts = Vec::with_capacity(lists.len());
        for list in lists {
            bytes.clear();
            rows.write_to(list, &mut scratch, &mut bytes)?;
            if let Some(cipher) = &self.cipher {
                let plain = std::mem::take(&mut bytes);
                cipher.seal(&plain, &mut bytes)?;
            }
            parts.push(Part::Spilled(self.file.append(&bytes)?));
        }
        Ok(parts)
    }
}
