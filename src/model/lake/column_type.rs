//! DuckLake's column types.

use serde::{Deserialize, Serialize};

/// Coarsest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Unit {
    Seconds,
    Millis,
    Micros,
    Nanos,
}

/// The type of a column or a nested field, without its children.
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
const NAMES: [(&str, ColumnType); 26] = [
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
    ("null", ColumnType::Null),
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

    /// Reads a type as `ducklake_column` spells it.
    pub fn parse(name: &str) -> Self {
        let lower = name.to_ascii_lowercase();
        for (known_name, kind) in NAMES {
            if known_name == lower {
                return kind;
            }
        }
        Self::integer(&lower).or_else(|| Self::decimal(&lower)).unwrap_or_else(|| Self::Unknown(name.into()))
    }

    pub fn name(&self) -> String {
        match self {
            Self::Integer { bits, signed } => format!("{}int{bits}", if *signed { "" } else { "u" }),
            Self::Decimal { width, scale } => format!("decimal({width},{scale})"),
            Self::Unknown(name) => name.clone(),
            _ => NAMES.iter().find(|(_, kind)| kind == self).map_or("unknown", |(name, _)| name).into(),
        }
    }

    /// Whether its values are instants, which a reader sees in its own time zone.
    pub fn has_zone(&self) -> bool {
        matches!(self, Self::TimestampTz | Self::TimestampTzNanos)
    }

    /// Whether its values are days or times of day, which each reader takes to be in its own time zone.
    pub fn is_local_time(&self) -> bool {
        matches!(self, Self::Date | Self::Timestamp(_))
    }

    /// Whether a cast to `later` depends on the session's time zone or calendar. Such values are never cast.
    pub fn casts_by_zone_to(&self, later: &Self) -> bool {
        (self.is_local_time() && later.has_zone()) || (self.has_zone() && *later == Self::Json)
    }

    fn integer(name: &str) -> Option<Self> {
        let bits = name.trim_start_matches('u').strip_prefix("int")?.parse().ok()?;
        match bits {
            8 | 16 | 32 | 64 | 128 => Some(Self::Integer { bits, signed: !name.starts_with('u') }),
            _ => None,
        }
    }

    fn decimal(name: &str) -> Option<Self> {
        let (width, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
        let width = width.trim().parse().ok()?;
        let scale = scale.trim().parse().ok()?;
        if (1..=38).contains(&width) && scale <= width { Some(Self::Decimal { width, scale }) } else { None }
    }
}
