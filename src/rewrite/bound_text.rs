//! A bound as the catalog keeps it, which is as DuckDB casts the value to text.

use chrono::{Datelike, NaiveDate};

use crate::model::{ColumnType, Unit};

/// `None` where the catalog must call the bound unknown.
pub fn bound_text(kind: &ColumnType, value: &[u8]) -> Option<String> {
    let signed = || match *value {
        [a, b, c, d] => Some(i32::from_le_bytes([a, b, c, d]).into()),
        _ => value.try_into().ok().map(i64::from_le_bytes),
    };
    Some(match *kind {
        ColumnType::Boolean => value.first()?.to_string(),
        ColumnType::Integer { signed: true, .. } => signed()?.to_string(),
        ColumnType::Integer { .. } => (signed()? as u64 & (u64::MAX >> (64 - 8 * value.len()))).to_string(),
        ColumnType::Float32 => format!("{:?}", f32::from_le_bytes(value.try_into().ok()?)),
        ColumnType::Float64 => format!("{:?}", f64::from_le_bytes(value.try_into().ok()?)),
        ColumnType::Decimal { scale, .. } => {
            decimal(signed().map(i128::from).or(value.try_into().ok().map(i128::from_be_bytes))?, scale.into())
        }
        ColumnType::Date => infinite(signed()?, i32::MAX.into()).or_else(|| date(signed()?))?,
        ColumnType::Time(unit) => time(signed()?, digits(unit)),
        ColumnType::Timestamp(unit) => timestamp(signed()?, digits(unit), "")?,
        ColumnType::TimestampTz => timestamp(signed()?, 6, "+00")?,
        // PostgreSQL's text cannot hold a NUL.
        ColumnType::Varchar | ColumnType::Json => {
            str::from_utf8(value).ok().filter(|text| !text.contains('\0'))?.into()
        }
        ColumnType::Blob => value.iter().map(|byte| format!("{byte:02X}")).collect(),
        ColumnType::Uuid => uuid::Uuid::from_slice(value).ok()?.to_string(),
        _ => return None,
    })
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
    let digits = format!("{:0>1$}", unscaled.unsigned_abs(), scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    [if unscaled < 0 { "-" } else { "" }, whole, if scale > 0 { "." } else { "" }, fraction].concat()
}

fn infinite(value: i64, largest: i64) -> Option<String> {
    (value == largest || value == -largest).then(|| if value > 0 { "infinity" } else { "-infinity" }.into())
}

fn date(days: i64) -> Option<String> {
    let date = NaiveDate::from_epoch_days(days.try_into().ok()?)?;
    let (common_era, year) = date.year_ce();
    Some(format!("{year:04}-{:02}-{:02}{}", date.month(), date.day(), if common_era { "" } else { " (BC)" }))
}

fn time(ticks: i64, digits: u32) -> String {
    let (seconds, fraction) = (ticks / 10i64.pow(digits), ticks % 10i64.pow(digits));
    let fraction = format!(".{fraction:00$}", digits as usize);
    format!(
        "{:02}:{:02}:{:02}{}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60,
        fraction.trim_end_matches(['0', '.'])
    )
}

fn timestamp(ticks: i64, digits: u32, zone: &str) -> Option<String> {
    let day = 86_400 * 10i64.pow(digits);
    infinite(ticks, i64::MAX)
        .or_else(|| Some(format!("{} {}{zone}", date(ticks.div_euclid(day))?, time(ticks.rem_euclid(day), digits))))
}
