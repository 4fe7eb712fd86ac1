//! How a table's pages and row groups are written.

use crate::model::{Error, Result, Table};
use crate::parquet::{Codec, Codecs};

/// The table's `parquet_*` options, and whether it is encrypted.
#[derive(Clone, Copy, Debug)]
pub struct WriteSettings {
    pub codec: Codec,
    pub level: Option<i32>,
    /// `None` where the table leaves it open.
    pub version: Option<i32>,
    pub row_group_rows: u64,
    pub row_group_bytes: Option<u64>,
    pub encrypted: bool,
}

impl WriteSettings {
    pub fn of(table: &Table) -> Result<Self> {
        let codec = match table.options.get("parquet_compression") {
            None => Codec::default(),
            Some(name) => Codec::named(name)
                .ok_or_else(|| Error::Lake(format!("table {table} has the unknown parquet_compression '{name}'")))?,
        };
        Ok(Self {
            codec,
            level: table.number("parquet_compression_level"),
            version: table.options.get("parquet_version").map(|version| if version.ends_with('2') { 2 } else { 1 }),
            row_group_rows: table.row_group_rows(),
            row_group_bytes: table.number("parquet_row_group_size_bytes"),
            encrypted: table.is_encrypted(),
        })
    }

    pub fn codecs(&self) -> Codecs {
        Codecs::new(self.codec, self.level.unwrap_or(zstd::DEFAULT_COMPRESSION_LEVEL))
    }
}
