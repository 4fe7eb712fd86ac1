//! A Parquet file whose footer has been read.

use std::ops::Range;

use bytes::Bytes;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::schema::types::SchemaDescPtr;

use super::files::Files;
use crate::model::size::MIB;
use crate::model::{ColumnType, DataFile, Error, FieldId, Result, StoredFile, is_remote};
use crate::parquet::{Chunk, Cipher, Codec, Codecs, Decoded, Leaf, Rows, Summary, footer, read_pages};
use crate::rewrite::columns::types;
use crate::rewrite::limits::SMALL_FILE;

/// The most bytes of a row group that are read at once.
const LONGEST_READ: u64 = 64 * MIB;

pub struct Reader<'a> {
    files: &'a Files,
    pub stored: &'a StoredFile,
    pub metadata: ParquetMetaData,
    pub footer_size: u64,
    cipher: Option<Cipher>,
    end: Window,
}

/// Bytes of a file that are at hand.
#[derive(Clone, Default)]
pub struct Window {
    start: u64,
    bytes: Bytes,
}

impl Window {
    fn get(&self, range: &Range<u64>) -> Option<Bytes> {
        let (start, end) = (range.start.checked_sub(self.start)? as usize, range.end.checked_sub(self.start)? as usize);
        (start <= end && end <= self.bytes.len()).then(|| self.bytes.slice(start..end))
    }
}

impl<'a> Reader<'a> {
    /// For reading all of it.
    pub fn open(files: &'a Files, stored: &'a StoredFile) -> Result<Self> {
        Self::with_end(files, stored, stored.size <= SMALL_FILE)
    }

    /// For reading the footer and little else.
    pub fn glance(files: &'a Files, stored: &'a StoredFile) -> Result<Self> {
        Self::with_end(files, stored, stored.size <= MIB / 4 && is_remote(&stored.path))
    }

    fn with_end(files: &'a Files, stored: &'a StoredFile, whole: bool) -> Result<Self> {
        files.cancel.check()?;
        let read_last = |length: u64| {
            let start = stored.size.saturating_sub(length);
            files.storage.read(stored, start..stored.size).map(|bytes| Window { start, bytes })
        };
        let open = || {
            let cipher = stored.key.as_ref().map(Cipher::new).transpose()?;
            let tail = footer::TAIL as u64;
            let mut end =
                read_last(if whole { stored.size } else { stored.footer_size.min(footer::MAX_FOOTER_BYTES) + tail })?;
            let length = footer::length(&end.bytes, cipher.is_some())? + tail;
            let start =
                stored.size.checked_sub(length).ok_or_else(|| Error::format("its footer is longer than the file"))?;
            if start < end.start {
                end = read_last(length)?;
            }
            let metadata =
                files.footers.read(&end.get(&(start..stored.size - tail)).unwrap_or_default(), cipher.as_ref())?;
            Ok(Self { files, stored, metadata, footer_size: length - tail, cipher, end })
        };
        open().map_err(|error: Error| error.in_file(&stored.path))
    }

    pub fn schema(&self) -> SchemaDescPtr {
        self.metadata.file_metadata().schema_descr_ptr()
    }

    /// Refuses a file whose row groups do not add up to the rows that the catalog counts.
    pub fn expect_rows(self, rows: u64) -> Result<Self> {
        let mut counts = self.metadata.row_groups().iter().map(|group| u64::try_from(group.num_rows()).ok());
        match counts.try_fold(0u64, |sum, count| sum.checked_add(count?)) {
            Some(found) if found == rows => Ok(self),
            found => Err(Error::file(
                &self.stored.path,
                format!("it has {} rows, and the catalog says {rows}", found.unwrap_or(0)),
            )),
        }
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
        let spans = || self.metadata.row_group(row_group).columns().iter().map(span);
        let range = spans().map(|span| span.start).min().unwrap_or(0)..spans().map(|span| span.end).max().unwrap_or(0);
        if self.end.start == 0 || range.end - range.start > LONGEST_READ {
            return Ok(Window::default());
        }
        Ok(Window { start: range.start, bytes: self.files.storage.read(self.stored, range)? })
    }

    pub fn chunk(&self, window: &Window, row_group: usize, column: usize, leaf: Leaf) -> Result<Chunk> {
        let group = self.metadata.row_group(row_group);
        let (chunk, range) = (group.column(column), span(group.column(column)));
        let bytes = self.end.get(&range).or_else(|| window.get(&range));
        let bytes = bytes.map_or_else(|| self.files.storage.read(self.stored, range), Ok)?;
        if chunk.num_values() < group.num_rows() || (leaf.max_repetition == 0 && chunk.num_values() != group.num_rows())
        {
            return Err(Error::file(&self.stored.path, "a column has other rows than its row group"));
        }
        let pages =
            read_pages(&bytes, chunk.num_values() as u64, self.cipher.as_ref()).map_err(|error| self.blame(error))?;
        Ok(Chunk { pages, codec: Codec(chunk.compression_codec()), summary: Summary::read(leaf, chunk), bloom: None })
    }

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

    /// Fails only where a page does not match its checksum. A chunk with any other fault is passed over.
    pub fn check_checksums(&self) -> Result<()> {
        for row_group in 0..self.metadata.num_row_groups() {
            self.files.cancel.check()?;
            let window = self.load(row_group)?;
            for (column, described) in self.schema().columns().iter().enumerate() {
                if let Ok(chunk) = self.chunk(&window, row_group, column, Leaf::of(described)) {
                    chunk.check_checksums().map_err(|error| self.blame(error))?;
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

fn span(chunk: &ColumnChunkMetaData) -> Range<u64> {
    // Some writers give a zero for an offset that they do not have.
    let offsets = [chunk.dictionary_page_offset().unwrap_or(0), chunk.data_page_offset()];
    let start = offsets.into_iter().filter(|&offset| offset >= 4).min().unwrap_or(4) as u64;
    start..start.saturating_add(chunk.compressed_size().max(0) as u64)
}
