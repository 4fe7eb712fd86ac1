//! The end of a file: its metadata, the metadata's length and the magic number.

use std::sync::Arc;

use parking_lot::RwLock;
use parquet::file::metadata::{
    FileMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetMetaDataWriter,
    ParquetStatisticsPolicy, RowGroupMetaData,
};
use parquet::schema::types::SchemaDescPtr;

use super::thrift::{Cursor, I32, LIST, STRUCT};
use super::{Cipher, damaged};
use crate::model::size::show;
use crate::model::{Error, Result};

pub const MAX_FOOTER_BYTES: u64 = 256 << 20;
/// Levels of Parquet groups, of which a list or a map takes two.
pub const MAX_NESTING: usize = 120;
/// The length and the magic number.
pub const TAIL: usize = 8;
const WRITER: &str = concat!("lake_compactor version ", env!("CARGO_PKG_VERSION"));
/// `FileCryptoMetaData` that names AES-GCM and nothing else.
const CRYPTO_METADATA: [u8; 5] = [0x1c, 0x1c, 0, 0, 0];

pub fn magic(encrypted: bool) -> &'static [u8; 4] {
    if encrypted { b"PARE" } else { b"PAR1" }
}

/// The footer's length, from any end of the file.
pub fn length(end: &[u8], encrypted: bool) -> Result<u64> {
    let Some(&[a, b, c, d, ref found @ ..]) = end.last_chunk::<TAIL>() else { return Err(damaged("its footer")) };
    let length = u32::from_le_bytes([a, b, c, d]).into();
    Err(Error::format(match found {
        _ if found == magic(encrypted) && length <= MAX_FOOTER_BYTES => return Ok(length),
        _ if found == magic(encrypted) => {
            format!("it has a footer of {}, and the limit is {}", show(length), show(MAX_FOOTER_BYTES))
        }
        b"PARE" => "it is encrypted, and the catalog has no key for it".into(),
        b"PAR1" => "the catalog has a key for it, but it is not encrypted".into(),
        _ => "it does not end as a Parquet file does".into(),
    }))
}

/// Whether a file's statistics follow DuckDB's conventions, so that they can be carried over.
pub fn is_trusted(metadata: &ParquetMetaData) -> bool {
    metadata
        .file_metadata()
        .created_by()
        .is_some_and(|name| name.starts_with("DuckDB") || name.starts_with("lake_compactor"))
}

/// Reads footers. Files that begin theirs with the same bytes share one parsed schema.
#[derive(Default)]
pub struct Reader(RwLock<Vec<(Vec<u8>, SchemaDescPtr)>>);

impl Reader {
    const REMEMBERED: usize = 32;

    /// `footer` is without the tail.
    pub fn read(&self, footer: &[u8], cipher: Option<&Cipher>) -> Result<ParquetMetaData> {
        if let Some(cipher) = cipher {
            let mut cursor = Cursor::new(footer, "its footer");
            cursor.skip(STRUCT, 8)?;
            return self.read(&cipher.open(&mut cursor)?, None);
        }
        let known = self.0.read().iter().find(|known| footer.starts_with(&known.0)).map(|known| known.1.clone());
        let schema_end = if known.is_some() { None } else { Some(check_schema(footer)?) };
        let mut options = ParquetMetaDataOptions::new()
            .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
        known.into_iter().for_each(|schema| options.set_schema(schema));
        let parse = |footer: &[u8]| {
            Error::catch(|| Ok(ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options))))
                .map_err(|_| damaged("its footer"))?
                .map_err(|error| Error::format(format!("its footer is damaged: {error}")))
        };
        let metadata = parse(footer)
            .or_else(|error| hide_private_fields(footer).and_then(|tame| parse(&tame)).map_err(|_| error))?;
        if let Some(end) = schema_end {
            let mut remembered = self.0.write();
            remembered.truncate(Self::REMEMBERED);
            remembered.insert(0, (footer[..end].to_vec(), metadata.file_metadata().schema_descr_ptr()));
        }
        Ok(metadata)
    }
}

/// Refuses a schema that would overflow the parser's stack or memory, and gives the offset at which it ends.
fn check_schema(footer: &[u8]) -> Result<usize> {
    let (mut cursor, mut last) = (Cursor::new(footer, "its footer"), 0);
    while let Some((id, kind)) = cursor.field(last)? {
        last = id;
        if id != 2 {
            cursor.skip(kind, 16)?;
            continue;
        }
        // For each open group, how many children are still to come.
        let mut open = Vec::<usize>::new();
        let (elements, _) = cursor.list()?;
        for _ in 0..elements {
            let mut children = 0;
            cursor.fields(|cursor, id, kind| {
                Ok((id, kind) == (5, I32) && cursor.size().map(|count| children = count).is_ok())
            })?;
            cursor.require(children as u64 <= elements)?;
            while open.pop_if(|left| *left == 0).is_some() {}
            if let Some(left) = open.last_mut() {
                *left -= 1;
            }
            open.push(children);
            if open.len() > MAX_NESTING {
                return Err(Error::format(format!(
                    "its schema is nested deeper than the limit of {MAX_NESTING} levels"
                )));
            }
        }
        return Ok(footer.len() - cursor.rest.len());
    }
    Err(damaged("its footer"))
}

/// Some writers used a chunk's field 15 for their own ends, before Parquet made it an integer. Thrift's readers skip a
/// field of another type, but the parser here does not, so it gets an id that nobody knows.
fn hide_private_fields(footer: &[u8]) -> Result<Vec<u8>> {
    fn each(cursor: &mut Cursor, field: i64, visit: &mut dyn FnMut(&mut Cursor) -> Result<()>) -> Result<()> {
        cursor.fields(|cursor, id, kind| match kind {
            STRUCT if id == field => visit(cursor).map(|()| true),
            LIST if id == field => (0..cursor.list()?.0).try_for_each(|_| visit(cursor)).map(|()| true),
            _ => Ok(false),
        })
    }
    let mut tame = footer.to_vec();
    let mut in_chunk = |cursor: &mut Cursor| {
        cursor.fields(|cursor, id, kind| {
            if id == 15 && kind != I32 {
                tame[footer.len() - cursor.rest.len() - 1] |= 0xf0;
            }
            Ok(false)
        })
    };
    // The row groups, their chunks, and a chunk's metadata.
    each(&mut Cursor::new(footer, "its footer"), 4, &mut |group| {
        each(group, 1, &mut |chunk| each(chunk, 3, &mut in_chunk))
    })?;
    Ok(tame)
}

/// The footer with its tail.
pub fn write(
    schema: &SchemaDescPtr,
    version: i32,
    row_groups: Vec<RowGroupMetaData>,
    cipher: Option<&Cipher>,
) -> Result<Vec<u8>> {
    let rows = row_groups.iter().map(RowGroupMetaData::num_rows).sum();
    let file = FileMetaData::new(version, rows, Some(WRITER.into()), None, Arc::clone(schema), None);
    let mut footer = Vec::new();
    let written = ParquetMetaDataWriter::new(&mut footer, &ParquetMetaData::new(file, row_groups)).finish();
    written.map_err(|error| Error::Internal(format!("a footer cannot be written: {error}")))?;
    footer.truncate(footer.len() - TAIL);
    // The crate declares an order for floats that is so new that most readers would ignore their statistics.
    // The columns' orders end the footer, with three bytes each.
    let end = footer.len() - 1;
    for order in footer[..end].rchunks_exact_mut(3).take(schema.num_columns()).filter(|order| *order == [0x2c, 0, 0]) {
        order[0] = 0x1c;
    }
    if let Some(cipher) = cipher {
        let plain = std::mem::replace(&mut footer, CRYPTO_METADATA.into());
        cipher.seal(&plain, &mut footer)?;
    }
    footer.extend((footer.len() as u32).to_le_bytes());
    footer.extend(magic(cipher.is_some()));
    Ok(footer)
}
