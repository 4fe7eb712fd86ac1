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
    /// One that this release cannot write. Groups that hold it fail.
    Unknown(String),
}

impl ColumnType {
    pub const BIGINT: Self = Self::Integer { bits: 64, signed: true };

    /// From its name in `ducklake_column`.
    pub fn parse(name: &str) -> Self {
        match name.to_ascii_lowercase().as_str() {
            "boolean" => Self::Boolean,
            "float32" => Self::Float32,
            "float64" => Self::Float64,
            "date" => Self::Date,
            "time" => Self::Time(Unit::Micros),
            "time_ns" => Self::Time(Unit::Nanos),
            "timetz" => Self::TimeTz,
            "timestamp" | "timestamp_us" => Self::Timestamp(Unit::Micros),
            "timestamp_s" => Self::Timestamp(Unit::Seconds),
            "timestamp_ms" => Self::Timestamp(Unit::Millis),
            "timestamp_ns" => Self::Timestamp(Unit::Nanos),
            "timestamptz" => Self::TimestampTz,
            "interval" => Self::Interval,
            "varchar" => Self::Varchar,
            "json" => Self::Json,
            "blob" => Self::Blob,
            "uuid" => Self::Uuid,
            "geometry" => Self::Geometry,
            "variant" => Self::Variant,
            "struct" => Self::Struct,
            "list" => Self::List,
            "map" => Self::Map,
            other => {
                Self::integer(other).or_else(|| Self::decimal(other)).unwrap_or_else(|| Self::Unknown(name.into()))
            }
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
