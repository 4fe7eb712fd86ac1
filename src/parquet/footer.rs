//! The end of a file: its metadata, the metadata's length and the magic number.

use std::sync::Arc;

use parking_lot::RwLock;
use parquet::file::metadata::{
    FileMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetMetaDataWriter,
    ParquetStatisticsPolicy, RowGroupMetaData,
};
use parquet::schema::types::SchemaDescPtr;

use super::checksums::ChunkChecksums;
use super::crypto::Cipher;
use super::cursor::{Cursor, damaged};
use super::thrift::{Field, I32, LIST, STRUCT};
use crate::model::size::show;
use crate::model::{Error, Result};

pub const MAX_FOOTER_BYTES: u64 = 256 << 20;
/// Levels of Parquet groups, of which a list or a map takes two.
pub const MAX_NESTING: usize = 120;
/// The length and the magic number.
pub const TAIL: usize = 8;
const PART: &str = "its footer";
/// Ids of fields in `parquet.thrift`. The way leads through the row groups and their chunks to a chunk's metadata.
const SCHEMA_FIELD: i64 = 2;
const CHILDREN_FIELD: i64 = 5;
const WAY_TO_CHUNKS: [i64; 3] = [4, 1, 3];
const WRITER: &str = concat!("lake_compactor version ", env!("CARGO_PKG_VERSION"));
/// `FileCryptoMetaData` that names AES-GCM and nothing else.
const CRYPTO_METADATA: [u8; 5] = [0x1c, 0x1c, 0, 0, 0];

pub fn magic(encrypted: bool) -> &'static [u8; 4] {
    if encrypted { b"PARE" } else { b"PAR1" }
}

/// The footer's length, from any end of the file.
pub fn length(end: &[u8], encrypted: bool) -> Result<u64> {
    let Some(&[a, b, c, d, ref found @ ..]) = end.last_chunk::<TAIL>() else { return Err(damaged(PART)) };
    if found != magic(encrypted) {
        return Err(Error::format(match found {
            b"PARE" => "it is encrypted, and the catalog has no key for it",
            b"PAR1" => "the catalog has a key for it, but it is not encrypted",
            _ => "it does not end as a Parquet file does",
        }));
    }
    let length = u32::from_le_bytes([a, b, c, d]).into();
    if length > MAX_FOOTER_BYTES {
        let limit = show(MAX_FOOTER_BYTES);
        return Err(Error::format(format!("it has a footer of {}, and the limit is {limit}", show(length))));
    }
    Ok(length)
}

/// Whether a file is of a writer that we know to keep no bounds beside a NaN, and to pad no page: we, or DuckDB since
/// it has DuckLake.
pub fn is_trusted(metadata: &ParquetMetaData) -> bool {
    let writer = metadata.file_metadata().created_by().unwrap_or_default();
    match writer.strip_prefix("DuckDB version v") {
        Some(version) => !["0.", "1.0.", "1.1.", "1.2."].iter().any(|old| version.starts_with(old)),
        None => writer.starts_with("lake_compactor"),
    }
}

/// A parsed schema, and the bytes of a footer up to its end.
struct KnownSchema {
    start_of_footer: Vec<u8>,
    schema: SchemaDescPtr,
}

/// Reads footers. Files that begin theirs with the same bytes share one parsed schema.
#[derive(Default)]
pub struct FooterParser(RwLock<Vec<KnownSchema>>);

impl FooterParser {
    const REMEMBERED: usize = 32;

    /// `footer` is without the tail.
    pub fn read(&self, footer: &[u8], cipher: Option<&Cipher>) -> Result<ParquetMetaData> {
        if let Some(cipher) = cipher {
            let mut cursor = Cursor::new(footer, PART);
            cursor.skip(STRUCT)?;
            return self.read(&cipher.open(&mut cursor)?, None);
        }
        if let Some(schema) = self.known_schema(footer) {
            return parse(footer, Some(schema));
        }
        let start_of_footer = footer[..check_schema(footer)?].to_vec();
        let metadata = parse(footer, None)?;
        let mut known = self.0.write();
        known.truncate(Self::REMEMBERED);
        known.insert(0, KnownSchema { start_of_footer, schema: metadata.file_metadata().schema_descr_ptr() });
        Ok(metadata)
    }

    fn known_schema(&self, footer: &[u8]) -> Option<SchemaDescPtr> {
        let known = self.0.read();
        let found = known.iter().find(|known| footer.starts_with(&known.start_of_footer))?;
        Some(Arc::clone(&found.schema))
    }
}

fn parse(footer: &[u8], schema: Option<SchemaDescPtr>) -> Result<ParquetMetaData> {
    let mut options = ParquetMetaDataOptions::new()
        .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    if let Some(schema) = schema {
        options.set_schema(schema);
    }
    let attempt = |footer: &[u8]| {
        Error::catch(|| Ok(ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options))))
            .map_err(|_| damaged(PART))?
            .map_err(|error| Error::format(format!("its footer is damaged: {error}")))
    };
    attempt(footer).or_else(|error| hide_private_fields(footer).and_then(|tame| attempt(&tame)).map_err(|_| error))
}

/// Refuses a schema that would overflow the parser's stack or memory, and gives the offset at which it ends.
fn check_schema(footer: &[u8]) -> Result<usize> {
    let mut cursor = Cursor::new(footer, PART);
    let mut field = Field::default();
    loop {
        let has_more = cursor.next_field(&mut field)?;
        cursor.require(has_more)?;
        if field.id == SCHEMA_FIELD {
            break;
        }
        cursor.skip(field.kind)?;
    }
    // For each open group, how many children are still to come.
    let mut open = Vec::<usize>::new();
    let elements = cursor.list()?.length;
    for _ in 0..elements {
        let children = read_children(&mut cursor)?;
        cursor.require(children as u64 <= elements)?;
        while open.last() == Some(&0) {
            open.pop();
        }
        if let Some(left) = open.last_mut() {
            *left -= 1;
        }
        open.push(children);
        if open.len() > MAX_NESTING {
            return Err(Error::format(format!("its schema is nested deeper than the limit of {MAX_NESTING} levels")));
        }
    }
    Ok(footer.len() - cursor.rest.len())
}

/// Reads an element of a schema, and gives the number of its children.
fn read_children(cursor: &mut Cursor) -> Result<usize> {
    let mut children = 0;
    let mut field = Field::default();
    while cursor.next_field(&mut field)? {
        if field.id == CHILDREN_FIELD {
            children = cursor.size()?;
        } else {
            cursor.skip(field.kind)?;
        }
    }
    Ok(children)
}

/// Some writers used a chunk's field 15 for their own ends, before Parquet made it an integer. Thrift's readers skip a
/// field of another type, but the parser here does not, so it gets an id that nobody knows.
fn hide_private_fields(footer: &[u8]) -> Result<Vec<u8>> {
    let mut tame = footer.to_vec();
    hide_within(&mut Cursor::new(footer, PART), &WAY_TO_CHUNKS, &mut tame)?;
    Ok(tame)
}

/// Reads a struct, from which the fields of `way` lead to the metadata of chunks.
fn hide_within(cursor: &mut Cursor, way: &[i64], tame: &mut [u8]) -> Result<()> {
    let mut field = Field::default();
    while cursor.next_field(&mut field)? {
        match way {
            [next, rest @ ..] if field.id == *next && field.kind == STRUCT => hide_within(cursor, rest, tame)?,
            [next, rest @ ..] if field.id == *next && field.kind == LIST => {
                for _ in 0..cursor.list()?.length {
                    hide_within(cursor, rest, tame)?;
                }
            }
            [] if field.id == 15 && field.kind != I32 => {
                tame[tame.len() - cursor.rest.len() - 1] |= 0xf0;
                cursor.skip(field.kind)?;
            }
            _ => cursor.skip(field.kind)?,
        }
    }
    Ok(())
}

/// The footer with its tail.
pub fn write(
    schema: &SchemaDescPtr,
    version: i32,
    row_groups: Vec<RowGroupMetaData>,
    checksums: ChunkChecksums,
    cipher: Option<&Cipher>,
) -> Result<Vec<u8>> {
    let rows = row_groups.iter().map(RowGroupMetaData::num_rows).sum();
    let key_values = Some(vec![checksums.into_key_value()]);
    let file = FileMetaData::new(version, rows, Some(WRITER.into()), key_values, Arc::clone(schema), None);
    let mut footer = Vec::new();
    let written = ParquetMetaDataWriter::new(&mut footer, &ParquetMetaData::new(file, row_groups)).finish();
    written.map_err(|error| Error::Internal(format!("a footer cannot be written: {error}")))?;
    footer.truncate(footer.len() - TAIL);
    // The crate declares an order for floats that is so new that most readers would ignore their statistics.
    // The columns' orders end the footer, with three bytes each.
    let end = footer.len() - 1;
    for order in footer[..end].rchunks_exact_mut(3).take(schema.num_columns()) {
        if order == [0x2c, 0, 0] {
            order[0] = 0x1c;
        }
    }
    if let Some(cipher) = cipher {
        let plain = std::mem::replace(&mut footer, CRYPTO_METADATA.into());
        cipher.seal(&plain, &mut footer)?;
    }
    footer.extend((footer.len() as u32).to_le_bytes());
    footer.extend(magic(cipher.is_some()));
    Ok(footer)
}
