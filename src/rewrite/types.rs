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
    let (physical, length) = (column.physical_type(), column.type_length());
    Some(match (physical, column.logical_type_ref(), column.converted_type()) {
        (Physical::INT64, Some(LogicalType::Timestamp(time)), _) => match (time.is_adjusted_to_u_t_c, unit(&time.unit))
        {
            (false, unit) => ColumnType::Timestamp(unit),
            (true, unit) => (unit == Unit::Micros).then_some(ColumnType::TimestampTz)?,
        },
        (Physical::INT64, Some(LogicalType::Time(time)), _) => match (time.is_adjusted_to_u_t_c, unit(&time.unit)) {
            (false, unit) => ColumnType::Time(unit),
            (true, unit) => (unit == Unit::Micros).then_some(ColumnType::TimeTz)?,
        },
        (Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::Uuid), _) => ColumnType::Uuid,
        (Physical::BYTE_ARRAY, Some(LogicalType::Geometry(_)), _) => ColumnType::Geometry,
        (_, _, C::DECIMAL) => {
            let (width, scale) = (column.type_precision().try_into().ok()?, column.type_scale().try_into().ok()?);
            let usual = matches!(
                (physical, width, length),
                (Physical::INT32, ..=9, _)
                    | (Physical::INT64, 10..=18, _)
                    | (Physical::FIXED_LEN_BYTE_ARRAY, 19..=38, 16)
            );
            usual.then_some(ColumnType::Decimal { width, scale })?
        }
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

/// Whether the bytes of one column are the same values in another.
pub fn reads_as(source: &ColumnDescriptor, target: &ColumnDescriptor) -> bool {
    let Some((from, to)) = stored_type(source).zip(stored_type(target)) else { return false };
    source.physical_type() == target.physical_type()
        && match (from, to) {
            (ColumnType::Integer { bits, signed }, ColumnType::Integer { bits: wide, signed: keeps_sign }) => {
                (bits, signed) == (wide, keeps_sign) || (bits < wide && (keeps_sign || !signed))
            }
            (ColumnType::Decimal { width, scale }, ColumnType::Decimal { width: wide, scale: same }) => {
                width <= wide && scale == same
            }
            (ColumnType::Varchar | ColumnType::Json, ColumnType::Varchar | ColumnType::Json) => true,
            (ColumnType::Geometry, _) => source.logical_type_ref() == target.logical_type_ref(),
            (from, to) => from == to,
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
        ColumnType::Timestamp(_) | ColumnType::TimestampTz => Order::Signed,
        ColumnType::Float32 | ColumnType::Float64 => Order::Float,
        ColumnType::Varchar | ColumnType::Json | ColumnType::Blob | ColumnType::Uuid => Order::Bytes,
        _ => Order::None,
    }
}
