//! The checksums of whole chunks, which we keep in a footer's key-value metadata.
//!
//! A page's own checksum says only that its body is as it was written. It covers neither the page's header nor the
//! footer, and its writer may have been given text that is not UTF-8. A chunk gets one of these only if all its pages
//! were checked. It covers their bytes, with headers, and all that a copy takes over from the footer. So a chunk that
//! matches it needs no other check.
//!
//! Files that users have stored depend on how it is computed. Another way needs another key.

use crc32fast::Hasher;
use parquet::file::metadata::{ColumnChunkMetaData, KeyValue, ParquetMetaData};

use super::leaf::Leaf;
use super::pages::Codec;
use crate::model::{Error, Result};

/// Its value has so many hexadecimal digits for each chunk of each row group, or dashes for a chunk without a checksum.
const KEY: &str = "lake_compactor.chunk_checksums";
const DIGITS: usize = 8;

/// The checksums of a file that is being written.
#[derive(Default)]
pub struct ChunkChecksums(String);

impl ChunkChecksums {
    /// No less than they add to a footer: once, and for each chunk.
    pub const FIXED_BYTES: usize = KEY.len() + 16;
    pub const BYTES_PER_CHUNK: usize = DIGITS;

    /// Adds the next chunk. `stored` has hashed its bytes as the file has them, and is `None` unless it was checked.
    pub fn push(&mut self, stored: Option<Hasher>, described: &ColumnChunkMetaData) {
        self.0 += &match stored {
            Some(stored) => format!("{:0DIGITS$x}", checksum(stored, described)),
            None => "-".repeat(DIGITS),
        };
    }

    pub(super) fn into_key_value(self) -> KeyValue {
        KeyValue::new(KEY.into(), self.0)
    }
}

/// The checksum that a file's footer gives for one chunk.
pub struct ChunkChecksum<'a> {
    expected: u32,
    described: &'a ColumnChunkMetaData,
}

impl<'a> ChunkChecksum<'a> {
    pub fn find(metadata: &'a ParquetMetaData, row_group: usize, column: usize) -> Option<Self> {
        let file = metadata.file_metadata();
        // Other writers, such as pyarrow, copy the key into files with other bytes.
        file.created_by().filter(|writer| writer.starts_with("lake_compactor"))?;
        let all = file.key_value_metadata()?.iter().find(|pair| pair.key == KEY)?.value.as_ref()?;
        let start = DIGITS * (row_group * file.schema_descr().num_columns() + column);
        let expected = u32::from_str_radix(all.get(start..start + DIGITS)?, 16).ok()?;
        Some(Self { expected, described: metadata.row_group(row_group).column(column) })
    }

    pub fn verify(&self, stored: &[u8]) -> Result<()> {
        let mut hasher = Hasher::new();
        hasher.update(stored);
        if checksum(hasher, self.described) != self.expected {
            return Err(Error::format("a column is damaged: it does not match its checksum"));
        }
        Ok(())
    }
}

fn checksum(mut hasher: Hasher, described: &ColumnChunkMetaData) -> u32 {
    let leaf = Leaf::of(described.column_descr());
    hasher.update(Codec(described.compression_codec()).name().as_bytes());
    hasher.update(&[leaf.max_definition, leaf.max_repetition]);
    hasher.update(&(leaf.width as u64).to_le_bytes());
    hasher.update(&described.num_values().to_le_bytes());
    if let Some(statistics) = described.statistics() {
        hasher.update(&statistics.null_count_opt().unwrap_or(0).to_le_bytes());
        hasher.update(statistics.min_bytes_opt().unwrap_or_default());
        hasher.update(statistics.max_bytes_opt().unwrap_or_default());
    }
    hasher.finalize()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parquet::basic::CompressionCodec;
    use parquet::file::metadata::RowGroupMetaData;
    use parquet::file::statistics::Statistics;
    use parquet::schema::parser::parse_message_type;
    use parquet::schema::types::SchemaDescriptor;

    use super::*;
    use crate::parquet::footer;

    #[test]
    fn a_stored_checksum_keeps_its_meaning() {
        let schema = parse_message_type("message m { optional int32 a; optional int32 b; }").unwrap();
        let schema = Arc::new(SchemaDescriptor::new(Arc::new(schema)));
        let mut group = RowGroupMetaData::builder(Arc::clone(&schema)).set_num_rows(5);
        for column in schema.columns() {
            let chunk = ColumnChunkMetaData::builder(Arc::clone(column))
                .set_compression_codec(CompressionCodec::SNAPPY)
                .set_num_values(5)
                .set_statistics(Statistics::int32(Some(-1), Some(7), None, Some(2), false));
            group = group.add_column_metadata(chunk.build().unwrap());
        }
        let stored = ChunkChecksums("--------a5be77ee".into());
        let written = footer::write(&schema, 1, vec![group.build().unwrap()], stored, None).unwrap();
        let metadata = footer::FooterParser::default().read(&written[..written.len() - footer::TAIL], None).unwrap();

        assert!(ChunkChecksum::find(&metadata, 0, 0).is_none());
        let checksum = ChunkChecksum::find(&metadata, 0, 1).unwrap();
        assert_eq!(checksum.verify(b"pages"), Ok(()));
        assert!(checksum.verify(b"paged").is_err());
    }
}
