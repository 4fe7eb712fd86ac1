//! A Parquet file whose footer has been read.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::schema::types::SchemaDescPtr;

use crate::model::size::MIB;
use crate::model::{Cancel, ColumnType, DataFile, Error, FieldId, Result, StoredFile, is_remote};
use crate::parquet::{
    Chunk, ChunkChecksum, Cipher, Codec, Codecs, Decoded, Leaf, PageMap, Rows, Summary, footer, read_pages,
};
use crate::rewrite::columns::{StoredLeaf, types};
use crate::rewrite::limits::SMALL_FILE;
use crate::storage::Storage;

/// The most bytes of a row group that are read at once.
const LONGEST_READ: u64 = 64 * MIB;
/// The same where further reads cost next to nothing. Smaller buffers are used again, and the columns of a large row
/// group are read side by side.
const LONGEST_LOCAL_READ: u64 = 16 * MIB;

pub struct Reader<'a> {
    files: &'a Files,
    pub stored: &'a StoredFile,
    pub metadata: ParquetMetaData,
    pub footer_size: u64,
    cipher: Option<Cipher>,
    end: Window,
    cut_groups: CutGroups,
}

/// The pages of a chunk that hold some of its rows.
pub struct Pages {
    pub chunk: Chunk,
    /// All rows of these pages, counted from the start of the row group.
    pub rows: Range<u64>,
}

impl<'a> Reader<'a> {
    /// For reading all of it.
    pub fn open(files: &'a Files, stored: &'a StoredFile) -> Result<Self> {
        Self::with_end(files, stored, stored.size <= SMALL_FILE)
    }

    /// For reading the footer and little else.
    pub fn open_footer(files: &'a Files, stored: &'a StoredFile) -> Result<Self> {
        Self::with_end(files, stored, stored.size <= MIB / 4 && is_remote(&stored.path))
    }

    fn with_end(files: &'a Files, stored: &'a StoredFile, whole: bool) -> Result<Self> {
        files.cancel.check()?;
        Self::read_footer(files, stored, whole).map_err(|error| error.in_file(&stored.path))
    }

    fn read_footer(files: &'a Files, stored: &'a StoredFile, whole: bool) -> Result<Self> {
        let read_last = |length: u64| read_window(files, stored, stored.size.saturating_sub(length)..stored.size);
        let cipher = stored.key.as_ref().map(Cipher::new).transpose()?;
        let tail = footer::TAIL as u64;
        let expected_length = stored.footer_size.min(footer::MAX_FOOTER_BYTES) + tail;
        let mut end = read_last(if whole { stored.size } else { expected_length })?;
        let footer_size = footer::length(&end.bytes, cipher.is_some())?;
        let Some(start) = stored.size.checked_sub(footer_size + tail) else {
            return Err(Error::format("its footer is longer than the file"));
        };
        if start < end.start {
            end = read_last(footer_size + tail)?;
        }
        let footer = end.get(&(start..start + footer_size)).unwrap_or_default();
        let metadata = files.footers.read(&footer, cipher.as_ref())?;
        Ok(Self { files, stored, metadata, footer_size, cipher, end, cut_groups: CutGroups::default() })
    }

    pub fn schema(&self) -> SchemaDescPtr {
        self.metadata.file_metadata().schema_descr_ptr()
    }

    /// The sum of its row groups' rows. A negative count becomes one that no catalog has.
    pub fn rows(&self) -> u64 {
        self.metadata.row_groups().iter().map(|group| group.num_rows() as u64).fold(0, u64::saturating_add)
    }

    /// Refuses a file whose row groups do not add up to the rows that the catalog counts.
    pub fn expect_rows(self, rows: u64) -> Result<Self> {
        let found = self.rows();
        if found != rows {
            return Err(Error::file(&self.stored.path, format!("it has {found} rows, and the catalog says {rows}")));
        }
        Ok(self)
    }

    /// The leaf of a data file's row id or snapshot column. In an imported file those hold another lake's numbers,
    /// which no reader of this lake sees.
    pub fn internal_column(&self, file: &DataFile, field: FieldId) -> Option<usize> {
        if file.mapping.is_some() {
            return None;
        }
        self.metadata.file_metadata().schema_descr().columns().iter().rposition(|column| {
            let info = column.get_basic_info();
            info.has_id() && i64::from(info.id()) == field.0 && column.path().parts().len() == 1
        })
    }

    /// Reads a row group at once, unless it is very large: `chunk` then reads column by column.
    pub fn load(&self, row_group: usize) -> Result<Window> {
        let columns = self.metadata.row_group(row_group).columns();
        let start = columns.iter().map(|column| span(column).start).min().unwrap_or(0);
        let end = columns.iter().map(|column| span(column).end).max().unwrap_or(0);
        if self.end.start == 0 || end - start > LONGEST_READ {
            return Ok(Window::default());
        }
        read_window(self.files, self.stored, start..end)
    }

    /// `load` for a piece that has so many of the row group's rows. The pieces share one read.
    pub fn load_shared(&self, row_group: usize, rows: u64) -> Result<Window> {
        let all_rows = self.metadata.row_group(row_group).num_rows() as u64;
        if rows == all_rows {
            let bytes = self.metadata.row_group(row_group).compressed_size();
            let is_read_by_column = bytes > LONGEST_LOCAL_READ as i64 && !is_remote(&self.stored.path);
            return if is_read_by_column { Ok(Window::default()) } else { self.load(row_group) };
        }
        self.cut_groups.window(row_group, all_rows, rows, || self.load(row_group))
    }

    fn bytes(&self, window: &Window, range: Range<u64>) -> Result<Bytes> {
        match self.end.get(&range).or_else(|| window.get(&range)) {
            Some(bytes) => Ok(bytes),
            None => Ok(read_window(self.files, self.stored, range)?.bytes),
        }
    }

    /// What the footer says of a chunk.
    fn chunk_without_pages(&self, row_group: usize, column: usize, leaf: Leaf) -> Result<Chunk> {
        let group = self.metadata.row_group(row_group);
        let described = group.column(column);
        let entries = described.num_values();
        if entries < group.num_rows() || (entries > group.num_rows() && !leaf.is_repeated()) {
            return Err(Error::file(&self.stored.path, "a column has other rows than its row group"));
        }
        Ok(Chunk {
            codec: Codec(described.compression_codec()),
            summary: Summary::read(leaf, described),
            ..Chunk::default()
        })
    }

    /// Refuses the bytes of a chunk that do not match the checksum that we gave it. It says whether there is one.
    fn verify_checksum(&self, row_group: usize, column: usize, bytes: &[u8]) -> Result<bool> {
        let Some(checksum) = ChunkChecksum::find(&self.metadata, row_group, column) else { return Ok(false) };
        checksum.verify(bytes).map_err(|error| self.blame(error))?;
        Ok(true)
    }

    pub fn chunk(&self, window: &Window, row_group: usize, column: usize, leaf: Leaf) -> Result<Chunk> {
        let mut chunk = self.chunk_without_pages(row_group, column, leaf)?;
        let bytes = self.bytes(window, span(self.metadata.row_group(row_group).column(column)))?;
        let is_checked = self.verify_checksum(row_group, column, &bytes)?;
        chunk.pages =
            read_pages(&bytes, chunk.summary.entries, self.cipher.as_ref()).map_err(|error| self.blame(error))?;
        if is_checked {
            chunk.set_checked();
        }
        Ok(chunk)
    }

    /// The fewest pages of a chunk that hold these rows of its row group.
    pub fn pages(&self, window: &Window, row_group: usize, stored: &StoredLeaf, rows: Range<u64>) -> Result<Pages> {
        let StoredLeaf { column, leaf, .. } = *stored;
        let group = self.metadata.row_group(row_group);
        let all_rows = group.num_rows() as u64;
        if rows == (0..all_rows) {
            return Ok(Pages { chunk: self.chunk(window, row_group, column, leaf)?, rows });
        }
        let whole = span(group.column(column));
        let cipher = self.cipher.as_ref();
        let make_map = || {
            let head = self.chunk_without_pages(row_group, column, leaf)?;
            let bytes = self.bytes(window, whole.clone())?;
            self.verify_checksum(row_group, column, &bytes)?;
            PageMap::new(head, &bytes, leaf, all_rows, cipher)
        };
        let map = self.cut_groups.page_map(row_group, column, make_map).map_err(|error| self.blame(error))?;
        let excerpt = map.excerpt(rows);
        let read = |part: Range<u64>| self.bytes(window, whole.start + part.start..whole.start + part.end);
        let chunk = map.chunk(&excerpt, cipher, read).map_err(|error| self.blame(error))?;
        Ok(Pages { chunk, rows: excerpt.rows })
    }

    /// Names this file in a format error.
    pub fn blame(&self, error: Error) -> Error {
        error.in_file(&self.stored.path)
    }

    /// The values of one row group in a column of 64-bit integers without NULLs.
    pub fn integers(&self, row_group: usize, column: usize) -> Result<Vec<i64>> {
        self.files.cancel.check()?;
        let wrong = || Error::file(&self.stored.path, "a column of ids or positions has NULLs or another type");
        let described = self.metadata.file_metadata().schema_descr().columns().get(column).ok_or_else(wrong)?;
        let leaf = Leaf::of(described);
        if types::stored_type(described) != Some(ColumnType::BIGINT) || leaf.is_repeated() {
            return Err(wrong());
        }
        Ok(self.decode(row_group, column, leaf)?.integers().ok_or_else(wrong)?.collect())
    }

    /// All of one chunk, as the file has it.
    pub fn decode(&self, row_group: usize, column: usize, leaf: Leaf) -> Result<Decoded> {
        let mut decoded = Decoded::new(leaf);
        let count = self.metadata.row_group(row_group).num_rows() as u64;
        if count > 0 {
            let chunk = self.chunk(&Window::default(), row_group, column, leaf)?;
            let all = 0..count;
            let rows = Rows { leaf, levels: None, count, wanted: std::slice::from_ref(&all) };
            let mut codecs = Codecs::new(Codec::default(), 0);
            decoded.push_chunk(&chunk, &rows, &mut codecs).map_err(|error| self.blame(error))?;
        }
        Ok(decoded)
    }

    /// Validates a chunk, and gives its statistics as its values have them.
    pub fn true_summary(&self, row_group: usize, column: usize, leaf: Leaf) -> Result<Summary> {
        self.files.cancel.check()?;
        let rows = self.metadata.row_group(row_group).num_rows() as u64;
        if rows == 0 {
            return Ok(Summary::default());
        }
        let chunk = self.chunk(&Window::default(), row_group, column, leaf)?;
        chunk.check(leaf, rows, &mut Codecs::new(Codec::default(), 0)).map_err(|error| self.blame(error))
    }

    /// Fails only where a page or a chunk does not match its checksum. A chunk with any other fault is passed over.
    pub fn check_checksums(&self) -> Result<()> {
        for row_group in 0..self.metadata.num_row_groups() {
            self.files.cancel.check()?;
            let window = self.load(row_group)?;
            for (column, described) in self.schema().columns().iter().enumerate() {
                match self.chunk(&window, row_group, column, Leaf::of(described)) {
                    Ok(chunk) => chunk.check_checksums().map_err(|error| self.blame(error))?,
                    Err(error) if ChunkChecksum::find(&self.metadata, row_group, column).is_some() => {
                        return Err(error);
                    }
                    Err(_) => {}
                }
            }
        }
        Ok(())
    }

    /// The positions of each row group's rows.
    pub fn row_groups(&self) -> Vec<Range<u64>> {
        let mut row_groups = Vec::with_capacity(self.metadata.num_row_groups());
        let mut start = 0;
        for group in self.metadata.row_groups() {
            let end = start + group.num_rows() as u64;
            row_groups.push(start..end);
            start = end;
        }
        row_groups
    }
}

fn read_window(files: &Files, stored: &StoredFile, range: Range<u64>) -> Result<Window> {
    Ok(Window { start: range.start, bytes: files.storage.read(stored, range)? })
}

fn span(chunk: &ColumnChunkMetaData) -> Range<u64> {
    // Some writers give a zero for an offset that they do not have.
    let offsets = [chunk.dictionary_page_offset().unwrap_or(0), chunk.data_page_offset()];
    let start = offsets.into_iter().filter(|&offset| offset >= 4).min().unwrap_or(4) as u64;
    start..start.saturating_add(chunk.compressed_size().max(0) as u64)
}

/// Any number of threads may use it.
pub struct Files {
    pub storage: Storage,
    /// It remembers schemas, so that files which share one share its parsed form.
    pub footers: footer::FooterParser,
    pub cancel: Cancel,
}

/// Bytes of a file that are at hand.
#[derive(Clone, Default)]
pub struct Window {
    pub(super) start: u64,
    pub(super) bytes: Bytes,
}

impl Window {
    pub(super) fn get(&self, range: &Range<u64>) -> Option<Bytes> {
        let start = range.start.checked_sub(self.start)? as usize;
        let end = range.end.checked_sub(self.start)? as usize;
        if start <= end && end <= self.bytes.len() { Some(self.bytes.slice(start..end)) } else { None }
    }
}

struct SharedWindow {
    row_group: usize,
    window: Window,
    /// Of the pieces that have not asked for it yet.
    rows_left: u64,
}

/// Of one file.
#[derive(Default)]
pub struct CutGroups {
    windows: Mutex<Vec<SharedWindow>>,
    /// By row group and column.
    page_maps: Mutex<HashMap<(usize, usize), Arc<PageMap>>>,
}

impl CutGroups {
    /// The bytes of a row group of `all_rows`, for a piece that has `rows` of them. The first to ask reads them.
    pub fn window(
        &self,
        row_group: usize,
        all_rows: u64,
        rows: u64,
        read: impl FnOnce() -> Result<Window>,
    ) -> Result<Window> {
        let mut windows = self.windows.lock();
        if let Some(shared) = windows.iter_mut().find(|shared| shared.row_group == row_group) {
            shared.rows_left = shared.rows_left.saturating_sub(rows);
            let window = shared.window.clone();
            windows.retain(|shared| shared.rows_left > 0);
            return Ok(window);
        }
        // A piece whose rows are all dropped never asks, so earlier row groups must not wait for it.
        windows.retain(|shared| shared.row_group + 1 == row_group);
        let window = read()?;
        windows.push(SharedWindow { row_group, window: window.clone(), rows_left: all_rows - rows });
        Ok(window)
    }

    pub fn page_map(
        &self,
        row_group: usize,
        column: usize,
        make: impl FnOnce() -> Result<PageMap>,
    ) -> Result<Arc<PageMap>> {
        let mut page_maps = self.page_maps.lock();
        if let Some(known) = page_maps.get(&(row_group, column)) {
            return Ok(Arc::clone(known));
        }
        let made = Arc::new(make()?);
        page_maps.insert((row_group, column), Arc::clone(&made));
        Ok(made)
    }
}
