//! How DuckLake's types are stored in Parquet, which is as DuckDB stores them.

use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::schema::types::{ColumnDescriptor, PrimitiveTypeBuilder, Type};

use crate::model::{ColumnType, Unit};
use crate::parquet::Order;

/// DuckDB stores a 128-bit integer as a double. One that was widened from 64 bits needs this to keep its value.
pub const EXACT_INT128: ColumnType = ColumnType::Decimal { width: 38, scale: 0 };

/// The Parquet leaf for a type, if it is stored as one.
pub fn leaf<'a>(name: &'a str, kind: &ColumnType) -> Option<PrimitiveTypeBuilder<'a>> {
    let plain = |physical| Type::primitive_type_builder(name, physical);
    let logical = |physical, logical| plain(physical).with_logical_type(Some(logical));
    let unit = |unit| match unit {
        Unit::Millis => TimeUnit::MILLIS,
        Unit::Seconds | Unit::Micros => TimeUnit::MICROS,
        Unit::Nanos => TimeUnit::NANOS,
    };
    Some(match *kind {
        ColumnType::Boolean => plain(Physical::BOOLEAN),
        ColumnType::Float32 => plain(Physical::FLOAT),
        ColumnType::Float64 | ColumnType::Integer { bits: 128, .. } => plain(Physical::DOUBLE),
        ColumnType::Integer { bits, signed } => logical(
            if bits == 64 { Physical::INT64 } else { Physical::INT32 },
            LogicalType::integer(bits as i8, signed),
        ),
        ColumnType::Decimal { width, scale } => {
            let decimal = LogicalType::decimal(scale.into(), width.into());
            let stored = match width {
                ..=9 => logical(Physical::INT32, decimal),
                10..=18 => logical(Physical::INT64, decimal),
                19.. => logical(Physical::FIXED_LEN_BYTE_ARRAY, decimal).with_length(16),
            };
            stored.with_precision(width.into()).with_scale(scale.into())
        }
        ColumnType::Date => logical(Physical::INT32, LogicalType::Date),
        ColumnType::Time(precision) => logical(Physical::INT64, LogicalType::time(false, unit(precision))),
        ColumnType::TimeTz => logical(Physical::INT64, LogicalType::time(true, TimeUnit::MICROS)),
        ColumnType::Timestamp(precision) => logical(Physical::INT64, LogicalType::timestamp(false, unit(precision))),
        ColumnType::TimestampTz => logical(Physical::INT64, LogicalType::timestamp(true, TimeUnit::MICROS)),
        ColumnType::TimestampTzNanos => logical(Physical::INT64, LogicalType::timestamp(true, TimeUnit::NANOS)),
        ColumnType::Null => logical(Physical::INT32, LogicalType::Unknown),
        ColumnType::Interval => {
            plain(Physical::FIXED_LEN_BYTE_ARRAY).with_length(12).with_converted_type(ConvertedType::INTERVAL)
        }
        ColumnType::Varchar => logical(Physical::BYTE_ARRAY, LogicalType::String),
        ColumnType::Json => logical(Physical::BYTE_ARRAY, LogicalType::Json),
        ColumnType::Blob => plain(Physical::BYTE_ARRAY),
        ColumnType::Uuid => logical(Physical::FIXED_LEN_BYTE_ARRAY, LogicalType::Uuid).with_length(16),
        ColumnType::Geometry => logical(Physical::BYTE_ARRAY, LogicalType::geometry(None)),
        ColumnType::Variant | ColumnType::Struct | ColumnType::List | ColumnType::Map | ColumnType::Unknown(_) => {
            return None;
        }
    })
}

/// The type that a file's column is, if `leaf` would store that type in the same way.
pub fn stored_type(column: &ColumnDescriptor) -> Option<ColumnType> {
    use ConvertedType as C;
    let integer = |bits, signed| ColumnType::Integer { bits, signed };
    let unit = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => Unit::Millis,
        TimeUnit::MICROS => Unit::Micros,
        TimeUnit::NANOS => Unit::Nanos,
    };
    let physical = column.physical_type();
    Some(match (physical, column.logical_type_ref(), column.converted_type()) {
        (Physical::INT64, Some(LogicalType::Timestamp(time)), _) => match (time.is_adjusted_to_u_t_c, unit(&time.unit))
        {
            (false, unit) => ColumnType::Timestamp(unit),
            (true, Unit::Micros) => ColumnType::TimestampTz,
            (true, Unit::Nanos) => ColumnType::TimestampTzNanos,
            (true, _) => return None,
        },
        (Physical::INT64, Some(LogicalType::Time(time)), _) => match (time.is_adjusted_to_u_t_c, unit(&time.unit)) {
            (false, unit) => ColumnType::Time(unit),
            (true, Unit::Micros) => ColumnType::TimeTz,
            (true, _) => return None,
        },
        (_, Some(LogicalType::Unknown), _) => ColumnType::Null,
        (Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::Uuid), _) => ColumnType::Uuid,
        (Physical::BYTE_ARRAY, Some(LogicalType::Geometry(_)), _) => ColumnType::Geometry,
        (_, _, C::DECIMAL) => usual_decimal(column)?,
        (_, Some(_), C::NONE) => return None,
        (Physical::BOOLEAN, _, C::NONE) => ColumnType::Boolean,
        (Physical::FLOAT, _, C::NONE) => ColumnType::Float32,
        (Physical::DOUBLE, _, C::NONE) => ColumnType::Float64,
        (Physical::INT32, _, C::INT_8) => integer(8, true),
        (Physical::INT32, _, C::INT_16) => integer(16, true),
        (Physical::INT32, _, C::INT_32 | C::NONE) => integer(32, true),
        (Physical::INT64, _, C::INT_64 | C::NONE) => integer(64, true),
        (Physical::INT32, _, C::UINT_8) => integer(8, false),
        (Physical::INT32, _, C::UINT_16) => integer(16, false),
        (Physical::INT32, _, C::UINT_32) => integer(32, false),
        (Physical::INT64, _, C::UINT_64) => integer(64, false),
        (Physical::INT32, _, C::DATE) => ColumnType::Date,
        (Physical::INT64, _, C::TIME_MICROS) => ColumnType::Time(Unit::Micros),
        (Physical::INT64, _, C::TIMESTAMP_MICROS) => ColumnType::Timestamp(Unit::Micros),
        (Physical::INT64, _, C::TIMESTAMP_MILLIS) => ColumnType::Timestamp(Unit::Millis),
        (Physical::FIXED_LEN_BYTE_ARRAY, _, C::INTERVAL) => ColumnType::Interval,
        (Physical::BYTE_ARRAY, _, C::UTF8 | C::ENUM) => ColumnType::Varchar,
        (Physical::BYTE_ARRAY, _, C::JSON) => ColumnType::Json,
        (Physical::BYTE_ARRAY, _, C::NONE) => ColumnType::Blob,
        _ => return None,
    })
}

/// `None` for a decimal that is stored in more or fewer bytes than DuckDB takes.
fn usual_decimal(column: &ColumnDescriptor) -> Option<ColumnType> {
    let width = column.type_precision().try_into().ok()?;
    let scale = column.type_scale().try_into().ok()?;
    match (column.physical_type(), width, column.type_length()) {
        (Physical::INT32, ..=9, _) | (Physical::INT64, 10..=18, _) | (Physical::FIXED_LEN_BYTE_ARRAY, 19..=38, 16) => {
            Some(ColumnType::Decimal { width, scale })
        }
        _ => None,
    }
}

/// Whether the bytes of one column are the same values in another.
pub fn reads_as(source: &ColumnDescriptor, target: &ColumnDescriptor) -> bool {
    let (Some(from), Some(to)) = (stored_type(source), stored_type(target)) else { return false };
    if source.physical_type() != target.physical_type() {
        return false;
    }
    match (&from, &to) {
        (ColumnType::Decimal { scale, .. }, ColumnType::Decimal { scale: new_scale, .. }) => {
            scale == new_scale && holds_all_of(&to, &from)
        }
        (ColumnType::Integer { .. }, ColumnType::Integer { .. }) => holds_all_of(&to, &from),
        (ColumnType::Varchar | ColumnType::Json, ColumnType::Varchar | ColumnType::Json) => true,
        // The engine stages a column of NULLs as integers.
        (ColumnType::Integer { .. }, ColumnType::Null) => true,
        (ColumnType::Geometry, _) => source.logical_type_ref() == target.logical_type_ref(),
        _ => from == to,
    }
}

/// Whether a cast to `wide` keeps every value of `narrow`, for the types that a column can be widened through.
pub fn holds_all_of(wide: &ColumnType, narrow: &ColumnType) -> bool {
    use ColumnType::{Date, Decimal, Float32, Float64, Integer, Null, Timestamp, TimestampTz, TimestampTzNanos};
    match (narrow, wide) {
        _ if narrow == wide => true,
        (Null, _) => true,
        (Integer { bits, signed }, Integer { bits: wide_bits, signed: wide_signed }) => {
            bits < wide_bits && (*wide_signed || !signed)
        }
        (Decimal { width, scale }, Decimal { width: wide_width, scale: wide_scale }) => {
            scale <= wide_scale && width.saturating_sub(*scale) <= wide_width.saturating_sub(*wide_scale)
        }
        (Integer { .. }, Decimal { .. } | Float32 | Float64) | (Decimal { .. }, Float32 | Float64) => true,
        (Float32, Float64) | (Date, Timestamp(_) | TimestampTz) => true,
        (Timestamp(unit), Timestamp(wide_unit)) => unit <= wide_unit,
        (Timestamp(_), TimestampTz) | (TimestampTz, TimestampTzNanos) => true,
        _ => false,
    }
}

/// DuckDB keeps no bounds for the types without an order here.
pub fn order(kind: &ColumnType) -> Order {
    match kind {
        ColumnType::Integer { bits: 128, .. } => Order::None,
        ColumnType::Boolean | ColumnType::Integer { signed: false, .. } => Order::Unsigned,
        ColumnType::Decimal { width: 19.., .. } => Order::SignedBytes,
        ColumnType::Integer { .. } | ColumnType::Decimal { .. } | ColumnType::Date | ColumnType::Time(_) => {
            Order::Signed
        }
        ColumnType::Timestamp(_) | ColumnType::TimestampTz | ColumnType::TimestampTzNanos => Order::Signed,
        ColumnType::Float32 | ColumnType::Float64 => Order::Float,
        ColumnType::Varchar | ColumnType::Json | ColumnType::Blob | ColumnType::Uuid => Order::Bytes,
        _ => Order::None,
    }
}

/// Whether `stored_type` may find `stored` in a file whose column was written as `kind`.
pub fn is_stored_as(kind: &ColumnType, stored: &ColumnType) -> bool {
    match kind {
        ColumnType::Integer { bits: 128, .. } => *stored == ColumnType::Float64 || *stored == EXACT_INT128,
        ColumnType::Timestamp(Unit::Seconds) => *stored == ColumnType::Timestamp(Unit::Micros),
        _ => kind == stored,
    }
}
