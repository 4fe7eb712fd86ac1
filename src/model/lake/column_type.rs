//! DuckLake's column types.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    Seconds,
    Millis,
    Micros,
    Nanos,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ColumnType {
    Boolean,
    Integer {
        bits: u8,
        signed: bool,
    },
    Float32,
    Float64,
    Decimal {
        width: u8,
        scale: u8,
    },
    Date,
    Time(Unit),
    TimeTz,
    Timestamp(Unit),
    TimestampTz,
    TimestampTzNanos,
    Interval,
    Varchar,
    Json,
    Blob,
    Uuid,
    Geometry,
    Variant,
    Struct,
    List,
    Map,
    /// The type of a column that has held only NULLs.
    Null,
    /// One that this release cannot write. Groups that hold it fail.
    Unknown(String),
}

/// The names in `ducklake_column`, but for those of integers and decimals.
const NAMES: [(&str, ColumnType); 25] = [
    ("boolean", ColumnType::Boolean),
    ("float32", ColumnType::Float32),
    ("float64", ColumnType::Float64),
    ("date", ColumnType::Date),
    ("time", ColumnType::Time(Unit::Micros)),
    ("time_ns", ColumnType::Time(Unit::Nanos)),
    ("timetz", ColumnType::TimeTz),
    ("timestamp", ColumnType::Timestamp(Unit::Micros)),
    ("timestamp_us", ColumnType::Timestamp(Unit::Micros)),
    ("timestamp_s", ColumnType::Timestamp(Unit::Seconds)),
    ("timestamp_ms", ColumnType::Timestamp(Unit::Millis)),
    ("timestamp_ns", ColumnType::Timestamp(Unit::Nanos)),
    ("timestamptz", ColumnType::TimestampTz),
    ("timestamptz_ns", ColumnType::TimestampTzNanos),
    ("\"null\"", ColumnType::Null),
    ("interval", ColumnType::Interval),
    ("varchar", ColumnType::Varchar),
    ("json", ColumnType::Json),
    ("blob", ColumnType::Blob),
    ("uuid", ColumnType::Uuid),
    ("geometry", ColumnType::Geometry),
    ("variant", ColumnType::Variant),
    ("struct", ColumnType::Struct),
    ("list", ColumnType::List),
    ("map", ColumnType::Map),
];

impl ColumnType {
    pub const BIGINT: Self = Self::Integer { bits: 64, signed: true };

    pub fn parse(name: &str) -> Self {
        let lower = name.to_ascii_lowercase();
        let named = NAMES.into_iter().find(|known| known.0 == lower).map(|known| known.1);
        named
            .or_else(|| Self::integer(&lower))
            .or_else(|| Self::decimal(&lower))
            .unwrap_or_else(|| Self::Unknown(name.into()))
    }

    pub fn name(&self) -> String {
        match self {
            Self::Integer { bits, signed } => format!("{}int{bits}", if *signed { "" } else { "u" }),
            Self::Decimal { width, scale } => format!("decimal({width},{scale})"),
            Self::Unknown(name) => name.clone(),
            _ => NAMES.iter().find(|known| known.1 == *self).map_or("unknown", |known| known.0).into(),
        }
    }

    fn integer(name: &str) -> Option<Self> {
        let bits = name.trim_start_matches('u').strip_prefix("int")?.parse().ok()?;
        matches!(bits, 8 | 16 | 32 | 64 | 128).then_some(Self::Integer { bits, signed: !name.starts_with('u') })
    }

    fn decimal(name: &str) -> Option<Self> {
        let (width, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
        let (width, scale) = (width.trim().parse().ok()?, scale.trim().parse().ok()?);
        ((1..=38).contains(&width) && scale <= width).then_some(Self::Decimal { width, scale })
    }
}
