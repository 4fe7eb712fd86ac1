//! Writes chunks and a footer as one Parquet file.

use crc32fast::Hasher;
use parquet::basic::{Encoding, EncodingMask};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ColumnChunkMetaDataBuilder, RowGroupMetaData};

use crate::model::{ColumnType, Error, Key, Result, StoredFile};
use crate::parquet::{Bounds, Chunk, ChunkChecksums, Cipher, Page, Summary, footer};
use crate::rewrite::columns::FileLayout;
use crate::rewrite::columns::types::stored_type;
use crate::storage::Draft;

/// Smaller pieces are gathered before they are written.
const GATHERED: usize = 64 << 10;
/// From this size on, adding a page's checksum to its chunk's is quicker than hashing the page again.
const WORTH_COMBINING: usize = 16 << 10;

pub struct Writer<'a> {
    layout: &'a FileLayout,
    file: Draft<'a>,
    stored: StoredFile,
    cipher: Option<Cipher>,
    pending: Vec<u8>,
    row_groups: Vec<RowGroupMetaData>,
    checksums: ChunkChecksums,
    /// No less than the footer will take.
    footer_bound: u64,
    /// Each column's statistics and bytes so far.
    columns: Vec<WrittenColumn>,
}

/// The statistics and the bytes of one leaf, over all row groups.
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
pub fn size_of_file_with(layout: &FileLayout, chunks: &[Chunk]) -> u64 {
    footer::magic(false).len() as u64 + schema_bytes(layout) + data_bytes(layout, chunks) + footer_share(layout, chunks)
}

/// No less than the footer takes without any row group.
fn schema_bytes(layout: &FileLayout) -> u64 {
    let names = layout.schema.columns().iter().flat_map(|column| column.path().parts());
    128 + ChunkChecksums::FIXED_BYTES as u64 + names.map(|name| name.len() as u64 + 32).sum::<u64>()
}

/// No less than these chunks take with their pages' headers.
fn data_bytes(layout: &FileLayout, chunks: &[Chunk]) -> u64 {
    let sealing = if layout.settings.encrypted { 2 * Cipher::OVERHEAD } else { 0 };
    let mut bytes = 0;
    for chunk in chunks {
        bytes += chunk.bytes();
        bytes += chunk.pages.iter().map(|page| (page.longest_header() + sealing) as u64).sum::<u64>();
    }
    bytes
}

/// No less than a row group of these chunks adds to the footer.
fn footer_share(layout: &FileLayout, chunks: &[Chunk]) -> u64 {
    let mut bytes = 32;
    for (chunk, column) in chunks.iter().zip(layout.schema.columns()) {
        bytes += 72 + ChunkChecksums::BYTES_PER_CHUNK;
        bytes += column.path().parts().iter().map(|name| name.len() + 2).sum::<usize>();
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
    pub fn new(layout: &'a FileLayout, file: Draft<'a>) -> Result<Self> {
        let encrypted = layout.settings.encrypted;
        let key = encrypted.then(|| file.key.clone().map_or_else(Key::generate, Ok)).transpose()?;
        let cipher = key.as_ref().map(Cipher::new).transpose()?;
        Ok(Self {
            layout,
            stored: StoredFile { path: file.path.clone(), size: 0, footer_size: 0, key },
            file,
            cipher,
            pending: footer::magic(encrypted).into(),
            row_groups: Vec::new(),
            checksums: ChunkChecksums::default(),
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
        if bytes.len() >= GATHERED {
            self.flush()?;
            self.stored.size += bytes.len() as u64;
            return self.file.write(bytes);
        }
        self.pending.extend_from_slice(bytes);
        self.flush_if_full()
    }

    fn flush_if_full(&mut self) -> Result<()> {
        if self.pending.len() >= 4 * GATHERED { self.flush() } else { Ok(()) }
    }

    /// Gives the length of its header, which it makes in `header`. All that it writes goes through `hasher` too.
    fn put_page(&mut self, page: &Page, header: &mut Vec<u8>, hasher: &mut Hasher) -> Result<usize> {
        header.clear();
        if let Some(cipher) = &self.cipher {
            // A checksum would have to be that of the encrypted bytes, which the cipher's tag guards already.
            page.put_header(None, header);
            let start = self.pending.len();
            cipher.seal(header, &mut self.pending)?;
            cipher.seal_parts(&[&page.prefix, &page.body], &mut self.pending)?;
            hasher.update(&self.pending[start..]);
            self.flush_if_full()?;
        } else {
            let checksum = page.checksum_to_write();
            page.put_header(checksum, header);
            hasher.update(header);
            match checksum {
                Some(checksum) if page.stored_size() >= WORTH_COMBINING => {
                    hasher.combine(&Hasher::new_with_initial_len(checksum, page.stored_size() as u64));
                }
                _ => [&page.prefix[..], &page.body].iter().for_each(|part| hasher.update(part)),
            }
            for part in [&header[..], &page.prefix, &page.body] {
                self.put(part)?;
            }
        }
        Ok(header.len())
    }

    /// Writes the chunk of one of the layout's leaves. It gives its description, and the hash of its bytes.
    fn put_chunk(&mut self, number: usize, chunk: &Chunk) -> Result<(ColumnChunkMetaDataBuilder, Hasher)> {
        let start = self.offset();
        let mut data_start = start;
        let mut uncompressed = 0;
        let mut encodings = EncodingMask::new_from_encodings([Encoding::RLE].iter()).as_i32();
        let mut header = Vec::new();
        let mut hasher = Hasher::new();
        for page in &chunk.pages {
            uncompressed += self.put_page(page, &mut header, &mut hasher)? + page.uncompressed_size;
            encodings |= 1 << page.encoding;
            if page.is_dictionary() {
                data_start = self.offset();
            }
        }
        let bytes = self.offset() - start;
        let leaf = self.layout.targets[number].leaf;
        self.columns[number].summary.add(leaf.order, &chunk.summary);
        self.columns[number].bytes += bytes;

        let distinct = chunk.dictionary().filter(|_| chunk.is_all_dictionary()).map(|page| page.entries as u64);
        let mut described = ColumnChunkMetaData::builder(self.layout.schema.column(number))
            .set_compression_codec(chunk.codec.0)
            .set_encodings_mask(EncodingMask::try_new(encodings).map_err(undescribable)?)
            .set_num_values(chunk.summary.entries as i64)
            .set_total_compressed_size(bytes as i64)
            .set_total_uncompressed_size(uncompressed as i64)
            .set_dictionary_page_offset(chunk.dictionary().map(|_| start as i64))
            .set_data_page_offset(data_start as i64)
            .set_statistics(chunk.summary.for_footer(leaf, distinct));
        if let Some(geometry) = &chunk.summary.geometry {
            described = described.set_geo_statistics(geometry.clone());
        }
        Ok((described, hasher))
    }

    /// DuckDB reads a bloom filter as plaintext, and so writes none in an encrypted file. It probes for a blob with its
    /// escaped text, and would lose the rows.
    fn takes_bloom_filter(&self, number: usize) -> bool {
        self.cipher.is_none() && stored_type(&self.layout.schema.columns()[number]) != Some(ColumnType::Blob)
    }

    pub fn append(&mut self, rows: u64, chunks: &[Chunk]) -> Result<()> {
        let start = self.offset();
        let mut described = Vec::with_capacity(chunks.len());
        for (number, chunk) in chunks.iter().enumerate() {
            described.push(self.put_chunk(number, chunk)?);
        }
        // Bloom filters follow the row group, so that one read of its chunks need not cover them.
        let mut columns = Vec::with_capacity(chunks.len());
        for (number, (mut column, hasher)) in described.into_iter().enumerate() {
            if let Some(bloom) = &chunks[number].bloom
                && self.takes_bloom_filter(number)
            {
                column = column.set_bloom_filter_offset(Some(self.offset() as i64));
                column = column.set_bloom_filter_length(Some(bloom.len() as i32));
                self.put(bloom)?;
            }
            let column = column.build().map_err(undescribable)?;
            self.checksums.push(chunks[number].is_checked().then_some(hasher), &column);
            columns.push(column);
        }
        let group = RowGroupMetaData::builder(self.layout.schema.clone())
            .set_num_rows(rows as i64)
            .set_file_offset(start as i64)
            .set_total_byte_size(columns.iter().map(ColumnChunkMetaData::uncompressed_size).sum())
            .set_ordinal(self.row_groups.len() as i32)
            .set_column_metadata(columns);
        self.row_groups.push(group.build().map_err(undescribable)?);
        self.footer_bound += footer_share(self.layout, chunks);
        self.file.sync_meanwhile()
    }

    pub fn finish(mut self) -> Result<WrittenFile> {
        let version = self.layout.settings.version.unwrap_or(1);
        let row_groups = std::mem::take(&mut self.row_groups);
        let row_group_count = row_groups.len() as u64;
        let checksums = std::mem::take(&mut self.checksums);
        let footer = footer::write(&self.layout.schema, version, row_groups, checksums, self.cipher.as_ref())?;
        self.stored.footer_size = (footer.len() - footer::TAIL) as u64;
        self.pending.extend(footer);
        self.flush()?;
        self.file.finish()?;
        Ok(WrittenFile { stored: self.stored, row_groups: row_group_count, columns: self.columns })
    }
}

fn undescribable(error: ParquetError) -> Error {
    Error::Internal(format!("a row group cannot be described: {error}"))
}
