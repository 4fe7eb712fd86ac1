//! A bound from the catalog, which keeps it as text, as a value that compares as its type does.

use chrono::NaiveDate;

use crate::model::ColumnType;

/// Writers cut text bounds at 256 bytes, and round the maximum up. Files whose values share a longer prefix would
/// then seem to overlap however they are sorted, so only the bytes that no such cut touches are compared.
const TRUSTED_BYTES: usize = 248;
const NANOS_IN_A_SECOND: i128 = 1_000_000_000;
/// Later than any timestamp, in nanoseconds.
const INFINITY: i128 = 1 << 90;

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum Bound {
    /// Integers, decimals without their point, and times in nanoseconds.
    Whole(i128),
    /// Never NaN.
    Real(f64),
    Bytes(Vec<u8>),
}

impl Bound {
    /// `None` where the text cannot be read as the type, or the type has no bounds.
    pub fn parse(kind: &ColumnType, text: &str) -> Option<Self> {
        Some(match kind {
            ColumnType::Boolean => Self::Whole(matches!(text, "1" | "true").into()),
            ColumnType::Float32 | ColumnType::Float64 | ColumnType::Integer { bits: 128, .. } => {
                let number: f64 = text.parse().ok()?;
                // NaN sorts last.
                Self::Real(if number.is_nan() { f64::INFINITY } else { number })
            }
            ColumnType::Integer { .. } => Self::Whole(text.parse().ok()?),
            ColumnType::Decimal { scale, .. } => Self::Whole(scaled(text, usize::from(*scale))?),
            ColumnType::Date | ColumnType::Timestamp(_) | ColumnType::TimestampTz | ColumnType::TimestampTzNanos => {
                Self::Whole(timestamp(text)?)
            }
            ColumnType::Time(_) | ColumnType::TimeTz => Self::Whole(time_in_utc(text)?),
            ColumnType::Varchar | ColumnType::Json => Self::trusted_part(text.as_bytes()),
            ColumnType::Blob => Self::trusted_part(&from_hex(text)?),
            ColumnType::Uuid => Self::trusted_part(&from_hex(&text.replace('-', ""))?),
            _ => return None,
        })
    }

    fn trusted_part(bytes: &[u8]) -> Self {
        Self::Bytes(bytes[..bytes.len().min(TRUSTED_BYTES)].to_vec())
    }

    /// The length of the prefix that two texts share.
    pub fn common_prefix(&self, other: &Self) -> usize {
        let (Self::Bytes(one), Self::Bytes(other)) = (self, other) else { return 0 };
        one.iter().zip(other).take_while(|(one, other)| one == other).count()
    }

    /// Roughly how far a higher bound is from this one. Text is measured by the 16 bytes after `prefix`.
    pub fn distance_to(&self, higher: &Self, prefix: usize) -> f64 {
        match (self, higher) {
            (Self::Whole(low), Self::Whole(high)) => high.abs_diff(*low) as f64,
            (Self::Real(low), Self::Real(high)) => high - low,
            (Self::Bytes(low), Self::Bytes(high)) => as_number(high, prefix).abs_diff(as_number(low, prefix)) as f64,
            _ => 0.0,
        }
    }
}

fn as_number(bytes: &[u8], prefix: usize) -> u128 {
    let mut digits = [0; 16];
    for (digit, byte) in digits.iter_mut().zip(bytes.iter().skip(prefix)) {
        *digit = *byte;
    }
    u128::from_be_bytes(digits)
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for start in (0..text.len()).step_by(2) {
        bytes.push(u8::from_str_radix(text.get(start..start + 2)?, 16).ok()?);
    }
    Some(bytes)
}

/// A decimal number times ten to the power of `scale`.
fn scaled(text: &str, scale: usize) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    format!("{whole}{fraction:0<scale$.scale$}").parse().ok()
}

/// Reads `2026-01-31`, `0044-03-15 (BC) 12:00:00` or `2026-01-31 12:00:00.5+02`.
fn timestamp(text: &str) -> Option<i128> {
    match text {
        "infinity" => return Some(INFINITY),
        "-infinity" => return Some(-INFINITY),
        _ => {}
    }
    let (date, rest) = text.split_once([' ', 'T']).unwrap_or((text, ""));
    let (year, month_and_day) = date.split_once('-')?;
    let (month, day) = month_and_day.split_once('-')?;
    let mut year: i32 = year.parse().ok()?;
    if rest.starts_with("(BC)") {
        year = 1 - year;
    }
    let date = NaiveDate::from_ymd_opt(year, month.parse().ok()?, day.parse().ok()?)?;
    let time = rest.trim_start_matches("(BC)").trim();
    let nanos_of_the_day = if time.is_empty() { 0 } else { time_in_utc(time)? };
    Some(i128::from(date.to_epoch_days()) * 86_400 * NANOS_IN_A_SECOND + nanos_of_the_day)
}

fn time_in_utc(text: &str) -> Option<i128> {
    if let Some((time, offset)) = text.split_once('+') {
        return Some(clock(time)? - clock(offset)?);
    }
    if let Some((time, offset)) = text.split_once('-') {
        return Some(clock(time)? + clock(offset)?);
    }
    clock(text)
}

/// Reads hours, which minutes and seconds may follow, as nanoseconds.
fn clock(text: &str) -> Option<i128> {
    let mut parts = text.split(':');
    let hours: u8 = parts.next()?.parse().ok()?;
    let minutes: u8 = parts.next().unwrap_or("0").parse().ok()?;
    let nanos = i64::try_from(scaled(parts.next().unwrap_or("0"), 9)?).ok()?;
    Some((i128::from(hours) * 60 + i128::from(minutes)) * 60 * NANOS_IN_A_SECOND + i128::from(nanos))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_compare_as_their_types_do() {
        let ascending: [(&str, &[&str]); 9] = [
            ("int64", &["-10", "-9", "9", "10", "9007199254740992", "9007199254740993"]),
            ("decimal(9,2)", &["-1.50", "-0.05", "0", "0.5", "0.51", "10.00"]),
            ("float64", &["-inf", "-1e+20", "-1.5", "2e-7", "10.0", "nan"]),
            ("boolean", &["false", "1"]),
            ("date", &["-infinity", "0044-03-15 (BC)", "0001-01-01 (BC)", "0001-01-01", "10000-01-01", "infinity"]),
            (
                "timestamptz",
                &["2026-01-01", "2026-01-01 09:00:00+05:30", "2026-01-01 04:00:00+00", "2026-01-01 01:00:00-04"],
            ),
            ("time_ns", &["09:00:00", "09:00:00.000000001", "09:00:00.1", "24:00:00"]),
            ("blob", &["", "00", "0A", "0a01", "FF"]),
            ("varchar", &["", "B", "a", "é"]),
        ];
        for (kind, texts) in ascending {
            let bounds: Vec<Bound> =
                texts.iter().map(|text| Bound::parse(&ColumnType::parse(kind), text).expect(text)).collect();
            assert!(bounds.is_sorted_by(|low, high| low < high), "{kind}: {bounds:?}");
        }
    }

    #[test]
    fn damaged_text_is_no_bound_and_no_panic() {
        let alphabet: Vec<char> = "0123456789999-+:. Té(BC)".chars().collect();
        let mut random = fastrand::Rng::with_seed(1);
        for kind in ["int32", "decimal(38,9)", "timestamptz", "timetz", "blob", "uuid"].map(ColumnType::parse) {
            assert_eq!(Bound::parse(&kind, "é1x"), None);
            for _ in 0..5000 {
                let text: String = (0..random.usize(..45)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
                Bound::parse(&kind, &format!("2026-01-01 {text}"));
                Bound::parse(&kind, &text);
            }
        }
    }
}
