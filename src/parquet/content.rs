//! What a column's values must be, beyond their physical type. DuckDB fails a whole scan for one value that is not.

use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::schema::types::ColumnDescriptor;

use super::cursor::{Cursor, damaged, word};
use super::json;
use crate::model::Result;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    Any,
    Text,
    Json,
    /// Well-known binary (WKB). Its statistics are a box.
    Geometry,
    /// DuckDB reads such timestamps as microseconds, which must not overflow.
    Milliseconds,
}

impl Content {
    pub fn of(column: &ColumnDescriptor) -> Self {
        match (column.converted_type(), column.logical_type_ref()) {
            (ConvertedType::UTF8 | ConvertedType::ENUM, _) => Self::Text,
            (ConvertedType::JSON, _) => Self::Json,
            (ConvertedType::TIMESTAMP_MILLIS, _) => Self::Milliseconds,
            (_, Some(LogicalType::Timestamp(timestamp))) if timestamp.unit == TimeUnit::MILLIS => Self::Milliseconds,
            (_, Some(LogicalType::Geometry(_))) => Self::Geometry,
            _ => Self::Any,
        }
    }

    /// Whether no value among these bytes needs a `check`. The lengths of short texts are ASCII too, so most pages pass.
    pub(super) fn allows_all_in(self, plain: &[u8]) -> bool {
        self == Self::Any || (self == Self::Text && plain.is_ascii())
    }

    pub(super) fn check(self, value: &[u8]) -> Result<()> {
        match self {
            Self::Text | Self::Json if str::from_utf8(value).is_err() => {
                Err(damaged("a text value, which is not UTF-8,"))
            }
            Self::Any | Self::Text => Ok(()),
            Self::Json => json::check(value),
            Self::Geometry => check_geometry(value),
            Self::Milliseconds => {
                let distance = (word(value) as i64).unsigned_abs();
                let is_infinity = distance == i64::MAX as u64;
                if is_infinity || distance <= i64::MAX as u64 / 1000 { Ok(()) } else { Err(damaged("a timestamp")) }
            }
        }
    }
}

/// The members of a collection follow it as geometries of their own. DuckDB also reads the flags of extended WKB.
fn check_geometry(value: &[u8]) -> Result<()> {
    const HAS_Z: usize = 1 << 31;
    const HAS_M: usize = 1 << 30;
    const HAS_SRID: usize = 1 << 29;
    let mut cursor = Cursor::new(value, "a geometry");
    while !cursor.rest.is_empty() {
        let is_little_endian = cursor.byte()? == 1;
        let integer = |cursor: &mut Cursor| -> Result<usize> {
            let integer = cursor.length()?;
            Ok(if is_little_endian { integer } else { (integer as u32).swap_bytes() as usize })
        };
        let flags = integer(&mut cursor)?;
        let code = flags & 0xffff;
        if flags & HAS_SRID != 0 {
            integer(&mut cursor)?;
        }
        let has_z = flags & HAS_Z != 0 || (code / 1000) & 1 != 0;
        let has_m = flags & HAS_M != 0 || (code / 1000) & 2 != 0;
        let point_bytes = 8 * (2 + usize::from(has_z) + usize::from(has_m));
        let skip_line =
            |cursor: &mut Cursor| integer(cursor).and_then(|points| cursor.take(points * point_bytes).map(drop));
        match code % 1000 {
            1 => _ = cursor.take(point_bytes)?,
            2 => skip_line(&mut cursor)?,
            3 => (0..integer(&mut cursor)?).try_for_each(|_ring| skip_line(&mut cursor))?,
            4..=7 => _ = integer(&mut cursor)?,
            _ => return Err(cursor.damaged()),
        }
    }
    Ok(())
}
