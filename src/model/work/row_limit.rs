//! Which rows of a table are too old to keep.

use std::time::Duration;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};

use crate::model::{Column, ColumnType, Definition, Error, Result, Timestamp};

/// The rows whose value in `column` is before `before`. A value without a zone is taken to be in UTC.
#[derive(Clone, Debug, PartialEq)]
pub struct RowLimit {
    pub column: Column,
    pub before: NaiveDateTime,
}

impl RowLimit {
    /// A date is too old once all of its day is.
    pub fn new(definition: &Definition, column: &str, age: Duration, now: Timestamp) -> Result<Self> {
        let column = Self::column(definition, column)?.clone();
        let earliest = NaiveDate::from_ymd_opt(1, 1, 1).unwrap_or_default().and_time(NaiveTime::MIN);
        let before = DateTime::from_timestamp_micros(now.minus(age).0).map(|time| time.naive_utc());
        let Some(mut before) = before.filter(|before| *before >= earliest) else {
            return Err(Error::argument("expire_rows_after", "it reaches back before the year 1"));
        };
        if column.kind == ColumnType::Date {
            before = before.date().and_time(NaiveTime::MIN);
        }
        Ok(Self { column, before })
    }

    /// The column that `expire_rows_by` names.
    pub fn column<'a>(definition: &'a Definition, name: &str) -> Result<&'a Column> {
        use ColumnType::{Date, Timestamp, TimestampTz, TimestampTzNanos};
        let is_time = |column: &&Column| matches!(column.kind, Date | Timestamp(_) | TimestampTz | TimestampTzNanos);
        let table = &definition.table;
        let problem = match Column::typed_as(&definition.columns, name) {
            Some(column) if is_time(&column) => return Ok(column),
            Some(column) => format!("the column '{}' of {table} has the type {}", column.name, column.kind.name()),
            None => format!("{table} has no column '{name}'"),
        };
        let names: Vec<&str> = definition.columns.iter().filter(is_time).map(|column| column.name.as_str()).collect();
        let choice = if names.is_empty() { "it has none".into() } else { names.join(", ") };
        Err(Error::argument("expire_rows_by", format!("{problem}; name a date or timestamp column ({choice})")))
    }

    /// SQL that holds where `value`, which casts to the column's type, is too old.
    pub fn condition(&self, value: &str) -> String {
        let (kind, offset) = if self.column.kind.has_zone() { ("TIMESTAMPTZ", "+00") } else { ("TIMESTAMP", "") };
        format!("{value}::{kind} < {kind} '{}{offset}'", self.before)
    }

    pub fn nanos(&self) -> i128 {
        i128::from(self.before.and_utc().timestamp_micros()) * 1000
    }
}
