//! Gives each partition value one spelling, so that texts can be compared as the values that they stand for.

use foldhash::HashMap;

use crate::host::{Connection, Value};
use crate::model::{Column, ColumnType, Result, Unit};

/// How the values of a partition key are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum ValueType {
    Text,
    /// DuckDB's cast would round `1.4` to an integer, so these are read here.
    Integer,
    /// As DuckDB casts them to the type of this name.
    Cast(&'static str),
}

impl ValueType {
    pub fn of(transform: &str, column: Option<&Column>) -> Self {
        if transform != "identity" {
            return Self::Integer;
        }
        match column.map(|column| &column.kind) {
            Some(ColumnType::Integer { .. }) => Self::Integer,
            Some(ColumnType::Boolean) => Self::Cast("BOOLEAN"),
            Some(ColumnType::Float32) => Self::Cast("FLOAT"),
            Some(ColumnType::Float64 | ColumnType::Decimal { .. }) => Self::Cast("DOUBLE"),
            Some(ColumnType::Date) => Self::Cast("DATE"),
            Some(ColumnType::Time(_)) => Self::Cast("TIME"),
            Some(ColumnType::TimeTz) => Self::Cast("TIMETZ"),
            Some(ColumnType::Timestamp(Unit::Nanos)) => Self::Cast("TIMESTAMP_NS"),
            Some(ColumnType::Timestamp(_)) => Self::Cast("TIMESTAMP"),
            Some(ColumnType::TimestampTz | ColumnType::TimestampTzNanos) => Self::Cast("TIMESTAMPTZ"),
            Some(ColumnType::Interval) => Self::Cast("INTERVAL"),
            Some(ColumnType::Uuid) => Self::Cast("UUID"),
            _ => Self::Text,
        }
    }

    pub fn description(self) -> String {
        match self {
            Self::Text => "text".into(),
            Self::Integer => "a whole number".into(),
            Self::Cast(name) => format!("of type {name}"),
        }
    }
}

/// Texts with their canonical spellings. All are noted first, so that each type takes one query.
#[derive(Default)]
pub(super) struct Spellings(HashMap<ValueType, HashMap<String, Option<String>>>);

impl Spellings {
    pub fn note(&mut self, kind: ValueType, texts: impl IntoIterator<Item = String>) {
        self.0.entry(kind).or_default().extend(texts.into_iter().map(|text| (text, None)));
    }

    /// A timestamp without an offset is read in the time zone, if one is given.
    pub fn read(&mut self, connection: &Connection, time_zone: Option<&String>) -> Result<()> {
        for (kind, texts) in &mut self.0 {
            match kind {
                ValueType::Text => texts.iter_mut().for_each(|(text, canonical)| *canonical = Some(text.clone())),
                ValueType::Integer => texts.iter_mut().for_each(|(text, canonical)| *canonical = integer(text)),
                ValueType::Cast(name) => cast(connection, name, time_zone, texts)?,
            }
        }
        Ok(())
    }

    /// `None` where the text is no value of the type.
    pub fn canonical(&self, kind: ValueType, text: &str) -> Option<&str> {
        self.0.get(&kind)?.get(text)?.as_deref()
    }
}

fn integer(text: &str) -> Option<String> {
    match text.parse::<u128>() {
        Ok(number) => Some(number.to_string()),
        Err(_) => Some(text.parse::<i128>().ok()?.to_string()),
    }
}

fn cast(
    connection: &Connection,
    kind: &str,
    time_zone: Option<&String>,
    texts: &mut HashMap<String, Option<String>>,
) -> Result<()> {
    let connection = connection.sibling()?;
    if let Some(zone) = time_zone.filter(|_| kind == "TIMESTAMPTZ") {
        connection.set("TimeZone", &zone.as_str().into())?;
    }
    let listed = Value::List(texts.keys().map(|text| text.as_str().into()).collect());
    let sql =
        format!("SELECT spelled, TRY(spelled::{kind}::VARCHAR) AS canonical FROM unnest($1::VARCHAR[]) texts(spelled)");
    connection.for_each(&sql, &[listed], |row| {
        texts.insert(row.get("spelled")?, row.get("canonical")?);
        Ok(())
    })
}
