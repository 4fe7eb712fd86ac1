//! Writes chunks and a footer as one Parquet file.

use parquet::basic::{Encoding, EncodingMask};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use crate::model::{ColumnType, Error, Key, Result, StoredFile};
use crate::parquet::{Bounds, Chunk, Cipher, Summary, footer};
use crate::rewrite::columns::Layout;
use crate::rewrite::columns::types::stored_type;
use crate::storage::Draft;

/// Smaller pieces are gathered before they are written.
const GATHERED: usize = 64 << 10;

pub struct Writer<'a> {
    layout: &'a Layout,
    file: Draft<'a>,
    stored: StoredFile,
    cipher: Option<Cipher>,
    pending: Vec<u8>,
    row_groups: Vec<RowGroupMetaData>,
    /// No less than the footer will take.
    footer_bound: u64,
    /// Each column's statistics and bytes so far.
    columns: Vec<WrittenColumn>,
}

#[derive(Clone, Default)]
pub struct WrittenColumn {
    pub summary: Summary,
    pub bytes: u64,
}

pub struct WrittenFile {
    pub stored: StoredFile,
    pub row_groups: u64,
    pub columns: Vec<WrittenColumn>,
}

/// No less than a file with only this row group would take.
pub fn size_of_file_with(layout: &Layout, chunks: &[Chunk]) -> u64 {
    footer::magic(false).len() as u64 + schema_bytes(layout) + data_bytes(layout, chunks) + footer_share(layout, chunks)
}

/// No less than the footer takes without any row group.
fn schema_bytes(layout: &Layout) -> u64 {
    let names = layout.schema.columns().iter().flat_map(|column| column.path().parts());
    128 + names.map(|name| name.len() as u64 + 32).sum::<u64>()
}

/// No less than these chunks take with their pages' headers.
fn data_bytes(layout: &Layout, chunks: &[Chunk]) -> u64 {
    let header = 28 + if layout.settings.encrypted { 2 * Cipher::OVERHEAD as u64 } else { 0 };
    chunks.iter().map(|chunk| chunk.bytes() + chunk.pages.len() as u64 * header).sum()
}

/// No less than a row group of these chunks adds to the footer.
fn footer_share(layout: &Layout, chunks: &[Chunk]) -> u64 {
    let mut bytes = 32;
    for (chunk, column) in chunks.iter().zip(layout.schema.columns()) {
        bytes += 72 + column.path().parts().iter().map(|name| name.len() + 2).sum::<usize>();
        if let Bounds::Known { min, max, .. } = &chunk.summary.bounds {
            bytes += min.len() + max.len();
        }
        if chunk.summary.geometry.is_some() {
            bytes += 128;
        }
    }
    bytes as u64
}

impl<'a> Writer<'a> {
    pub fn new(layout: &'a Layout, file: Draft<'a>) -> Result<Self> {
        let encrypted = layout.settings.encrypted;
        let key = encrypted.then(Key::generate).transpose()?;
        let cipher = key.as_ref().map(Cipher::new).transpose()?;
        Ok(Self {
            layout,
            stored: StoredFile { path: file.path.clone(), size: 0, footer_size: 0, key },
            file,
            cipher,
            pending: footer::magic(encrypted).into(),
            row_groups: Vec::new(),
            footer_bound: schema_bytes(layout),
            columns: vec![Default::default(); layout.targets.len()],
        })
    }

    fn offset(&self) -> u64 {
        self.stored.size + self.pending.len() as u64
    }

    /// No less than the file would take, were it to end with this row group.
    pub fn size_with(&self, chunks: &[Chunk]) -> u64 {
        self.offset() + data_bytes(self.layout, chunks) + self.footer_bound + footer_share(self.layout, chunks)
    }

    fn flush(&mut self) -> Result<()> {
        self.stored.size += self.pending.len() as u64;
        self.file.write(&self.pending)?;
        self.pending.clear();
        Ok(())
    }

    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        match &self.cipher {
            Some(cipher) => cipher.seal(bytes, &mut self.pending)?,
            None if bytes.len() < GATHERED => self.pending.extend_from_slice(bytes),
            None => {
                self.flush()?;
                self.stored.size += bytes.len() as u64;
                self.file.write(bytes)?;
            }
        }
        if self.pending.len() >= 4 * GATHERED { self.flush() } else { Ok(()) }
    }

    pub fn append(&mut self, rows: u64, chunks: &[Chunk]) -> Result<()> {
        let failed = |error| Error::Internal(format!("a row group cannot be described: {error}"));
        let (layout, first, mut header) = (self.layout, self.offset(), Vec::new());
        let mut described = Vec::with_capacity(chunks.len());
        for (number, chunk) in chunks.iter().enumerate() {
            let (start, leaf) = (self.offset(), layout.targets[number].leaf);
            let (mut data_start, mut uncompressed) = (start, 0);
            let mut encodings = EncodingMask::new_from_encodings([Encoding::RLE].iter());
            for page in &chunk.pages {
                header.clear();
                page.put_header(&mut header);
                self.put(&header)?;
                self.put(&page.body)?;
                uncompressed += header.len() + page.uncompressed_size;
                encodings = EncodingMask::try_new(encodings.as_i32() | 1 << page.encoding).map_err(failed)?;
                data_start = if page.is_dictionary() { self.offset() } else { data_start };
            }
            let distinct = chunk.pages.first().filter(|_| chunk.is_all_dictionary()).map(|page| page.entries as u64);
            let mut column = ColumnChunkMetaData::builder(layout.schema.column(number))
                .set_compression_codec(chunk.codec.0)
                .set_encodings_mask(encodings)
                .set_num_values(chunk.summary.entries as i64)
                .set_total_compressed_size((self.offset() - start) as i64)
                .set_total_uncompressed_size(uncompressed as i64)
                .set_dictionary_page_offset((data_start > start).then_some(start as i64))
                .set_data_page_offset(data_start as i64)
                .set_statistics(chunk.summary.for_footer(leaf, distinct));
            if let Some(geometry) = &chunk.summary.geometry {
                column = column.set_geo_statistics(geometry.clone());
            }
            described.push((column, uncompressed));
            self.columns[number].summary.add(leaf.order, &chunk.summary);
            self.columns[number].bytes += self.offset() - start;
        }
        let mut group = RowGroupMetaData::builder(layout.schema.clone())
            .set_num_rows(rows as i64)
            .set_file_offset(first as i64)
            .set_total_byte_size(described.iter().map(|column| column.1 as i64).sum())
            .set_ordinal(self.row_groups.len() as i32);
        for (((mut column, _), chunk), leaf) in described.into_iter().zip(chunks).zip(layout.schema.columns()) {
            // DuckDB reads a bloom filter as plaintext, and so writes none in an encrypted file. It probes for a blob
            // with its escaped text, and would lose the rows.
            let usable = self.cipher.is_none() && stored_type(leaf) != Some(ColumnType::Blob);
            if let Some(bloom) = chunk.bloom.as_ref().filter(|_| usable) {
                column = column
                    .set_bloom_filter_offset(Some(self.offset() as i64))
                    .set_bloom_filter_length(Some(bloom.len() as i32));
                self.put(bloom)?;
            }
            group = group.add_column_metadata(column.build().map_err(failed)?);
        }
        self.footer_bound += footer_share(layout, chunks);
        self.row_groups.push(group.build().map_err(failed)?);
        Ok(())
    }

    pub fn finish(mut self) -> Result<WrittenFile> {
        let version = self.layout.settings.version.unwrap_or(1);
        let row_groups = std::mem::take(&mut self.row_groups);
        let row_group_count = row_groups.len() as u64;
        let footer = footer::write(&self.layout.schema, version, row_groups, self.cipher.as_ref())?;
        self.stored.footer_size = (footer.len() - footer::TAIL) as u64;
        self.pending.extend(footer);
        self.flush()?;
        self.file.finish()?;
        Ok(WrittenFile { stored: self.stored, row_groups: row_group_count, columns: self.columns })
    }
}
