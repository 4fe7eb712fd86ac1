//! Orders the bounds that the catalog keeps as text.

use crate::host::{Connection, Value};
use crate::model::{ColumnType, Result};

/// A number for each text, which orders them as values of this type are ordered. `None` for one that is no such value.
pub struct Ranks(foldhash::HashMap<String, u64>);

impl Ranks {
    pub fn of<'a>(connection: &Connection, kind: &ColumnType, texts: impl Iterator<Item = &'a str>) -> Result<Self> {
        let mut texts: Vec<&str> = texts.collect();
        texts.sort_unstable();
        texts.dedup();
        let Some(sql_type) = type_to_compare_as(kind).filter(|_| !texts.is_empty()) else {
            return Ok(Self(texts.into_iter().map(String::from).zip(0..).collect()));
        };
        let sql = format!(
            "SELECT bound, dense_rank() OVER (ORDER BY value) AS rank
             FROM (SELECT bound, TRY_CAST(bound AS {sql_type}) AS value FROM unnest($1) bounds(bound))
             WHERE value IS NOT NULL"
        );
        let texts = Value::List(texts.into_iter().map(Value::from).collect());
        let ranks = connection.query(&sql, &[texts], |row| Ok((row.get("bound")?, row.get("rank")?)))?;
        Ok(Self(ranks.into_iter().collect()))
    }

    pub fn get(&self, text: &str) -> Option<u64> {
        self.0.get(text).copied()
    }

    /// The least and the greatest of these texts. It passes over those that are no value.
    pub fn extremes<'a>(&self, texts: impl Iterator<Item = &'a str>) -> (Option<String>, Option<String>) {
        let ranked: Vec<(u64, &str)> = texts.filter_map(|text| Some((self.get(text)?, text))).collect();
        let text_of = |extreme: Option<&(u64, &str)>| extreme.map(|(_, text)| text.to_string());
        (text_of(ranked.iter().min()), text_of(ranked.iter().max()))
    }
}

/// `None` where DuckLake compares the text itself.
fn type_to_compare_as(kind: &ColumnType) -> Option<String> {
    Some(match kind {
        ColumnType::Integer { signed: true, .. } => "HUGEINT".into(),
        ColumnType::Integer { signed: false, .. } => "UHUGEINT".into(),
        ColumnType::Float32 => "FLOAT".into(),
        ColumnType::Float64 => "DOUBLE".into(),
        // The nanoseconds matter, and the zone is always UTC.
        ColumnType::TimestampTzNanos => "TIMESTAMP_NS".into(),
        ColumnType::Boolean
        | ColumnType::Decimal { .. }
        | ColumnType::Date
        | ColumnType::Time(_)
        | ColumnType::TimeTz
        | ColumnType::Timestamp(_)
        | ColumnType::TimestampTz
        | ColumnType::Interval
        | ColumnType::Uuid => kind.name(),
        _ => return None,
    })
}
