//! A bound as the catalog keeps it, which is as DuckDB casts the value to text.

use chrono::{Datelike, NaiveDate};

use crate::model::{ColumnType, Unit};

/// `value` is in Parquet's plain encoding. `None` where the catalog must call the bound unknown.
pub fn bound_text(kind: &ColumnType, value: &[u8]) -> Option<String> {
    Some(match *kind {
        ColumnType::Boolean => value.first()?.to_string(),
        ColumnType::Integer { signed: true, .. } => signed(value)?.to_string(),
        ColumnType::Integer { signed: false, .. } => unsigned(value)?.to_string(),
        ColumnType::Float32 => format!("{:?}", f32::from_le_bytes(value.try_into().ok()?)),
        ColumnType::Float64 => format!("{:?}", f64::from_le_bytes(value.try_into().ok()?)),
        ColumnType::Decimal { scale, .. } => match value.try_into() {
            Ok(wide) => decimal(i128::from_be_bytes(wide), scale.into()),
            Err(_) => decimal(signed(value)?.into(), scale.into()),
        },
        ColumnType::Date => match infinity(signed(value)?, i32::MAX.into()) {
            Some(name) => name.into(),
            None => date(signed(value)?)?,
        },
        ColumnType::Time(unit) => time(signed(value)?, unit),
        ColumnType::Timestamp(unit) => timestamp(signed(value)?, unit, "")?,
        ColumnType::TimestampTz => timestamp(signed(value)?, Unit::Micros, "+00")?,
        ColumnType::TimestampTzNanos => timestamp(signed(value)?, Unit::Nanos, "+00")?,
        // PostgreSQL's text cannot hold a NUL.
        ColumnType::Varchar | ColumnType::Json if value.contains(&0) => return None,
        ColumnType::Varchar | ColumnType::Json => str::from_utf8(value).ok()?.into(),
        ColumnType::Blob => value.iter().map(|byte| format!("{byte:02X}")).collect(),
        ColumnType::Uuid => uuid::Uuid::from_slice(value).ok()?.to_string(),
        _ => return None,
    })
}

/// A FLOAT's bound for a column that is a DOUBLE by now. As a double, the text 0.1 is less than the float 0.1.
pub fn float_as_double(bound: &str) -> Option<String> {
    Some(format!("{:?}", f64::from(bound.parse::<f32>().ok()?)))
}

fn signed(value: &[u8]) -> Option<i64> {
    match value.try_into() {
        Ok(short) => Some(i32::from_le_bytes(short).into()),
        Err(_) => value.try_into().ok().map(i64::from_le_bytes),
    }
}

fn unsigned(value: &[u8]) -> Option<u64> {
    match value.try_into() {
        Ok(short) => Some(u32::from_le_bytes(short).into()),
        Err(_) => value.try_into().ok().map(u64::from_le_bytes),
    }
}

/// The digits after the second that a stored value has.
fn digits(unit: Unit) -> u32 {
    match unit {
        Unit::Millis => 3,
        Unit::Seconds | Unit::Micros => 6,
        Unit::Nanos => 9,
    }
}

fn decimal(unscaled: i128, scale: usize) -> String {
    let digits = format!("{:0>width$}", unscaled.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let sign = if unscaled < 0 { "-" } else { "" };
    if scale == 0 { format!("{sign}{whole}") } else { format!("{sign}{whole}.{fraction}") }
}

/// DuckDB stores the infinities as the largest value of the type, and its negative.
fn infinity(value: i64, largest: i64) -> Option<&'static str> {
    if value == largest {
        Some("infinity")
    } else if value == -largest {
        Some("-infinity")
    } else {
        None
    }
}

fn date(days: i64) -> Option<String> {
    let date = NaiveDate::from_epoch_days(days.try_into().ok()?)?;
    let (is_common_era, year) = date.year_ce();
    let era = if is_common_era { "" } else { " (BC)" };
    Some(format!("{year:04}-{:02}-{:02}{era}", date.month(), date.day()))
}

fn time(ticks: i64, unit: Unit) -> String {
    let ticks_per_second = 10i64.pow(digits(unit));
    let seconds = ticks / ticks_per_second;
    let fraction = format!(".{:0width$}", ticks % ticks_per_second, width = digits(unit) as usize);
    let fraction = fraction.trim_end_matches(['0', '.']);
    format!("{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

fn timestamp(ticks: i64, unit: Unit, zone: &str) -> Option<String> {
    if let Some(name) = infinity(ticks, i64::MAX) {
        return Some(name.into());
    }
    let ticks_per_day = 86_400 * 10i64.pow(digits(unit));
    let date = date(ticks.div_euclid(ticks_per_day))?;
    Some(format!("{date} {}{zone}", time(ticks.rem_euclid(ticks_per_day), unit)))
}
