//! Reads arguments as the types that they must have. An error names the argument.

use std::time::Duration;

use crate::catalog::{Access, Catalog, LakeName, Scope};
use crate::host::{Call, Value};
use crate::model::{Error, PartitionFilter, Result, Timestamp, size, span};

/// The named arguments that say where a lake's catalog and files are, for when DuckDB does not tell.
pub const LAKE: [&str; 3] = ["metadata_catalog", "metadata_schema", "data_path"];
/// The named arguments of every function that takes an optional table.
pub const SCOPE: [&str; 2] = ["table_name", "schema"];

/// No useful Parquet file has this few bytes, so a target up to it was most likely meant in megabytes.
const LARGEST_COUNT_OF_MEGABYTES: f64 = 1024.0;

/// A Rust type that an argument can be read as. The error says what is wrong with the value.
pub trait FromArgument: Sized {
    fn from_argument(value: &Value) -> Result<Self, String>;
}

/// Bytes, from a number or from text with a unit.
pub struct Size(pub u64);
/// A whole number above zero.
pub struct Count(pub u64);

impl FromArgument for String {
    fn from_argument(value: &Value) -> Result<Self, String> {
        match value {
            Value::Text(text) if text.contains('\0') => Err("it holds a NUL character".into()),
            Value::Text(text) => Ok(text.clone()),
            _ => Err("it must be text".into()),
        }
    }
}

/// A list of names, or one name alone.
impl FromArgument for Vec<String> {
    fn from_argument(value: &Value) -> Result<Self, String> {
        match value {
            Value::List(items) => items.iter().map(String::from_argument).collect(),
            Value::Text(_) => Ok(vec![String::from_argument(value)?]),
            _ => Err("it must be a list of text, such as ['a', 'b']".into()),
        }
    }
}

impl FromArgument for bool {
    fn from_argument(value: &Value) -> Result<Self, String> {
        let flag = match value {
            Value::Bool(flag) => Some(*flag),
            Value::Int(0) => Some(false),
            Value::Int(1) => Some(true),
            Value::Text(text) => text.trim().to_lowercase().parse().ok(),
            _ => None,
        };
        flag.ok_or_else(|| "it must be true or false".into())
    }
}

impl FromArgument for f64 {
    fn from_argument(value: &Value) -> Result<Self, String> {
        let number = match value {
            Value::Int(number) => Some(*number as f64),
            Value::Float(number) => Some(*number),
            Value::Text(text) => text.trim().parse().ok(),
            _ => None,
        };
        match number {
            Some(number) if number.is_finite() => Ok(number),
            _ => Err("it must be a finite number".into()),
        }
    }
}

impl FromArgument for Count {
    fn from_argument(value: &Value) -> Result<Self, String> {
        match f64::from_argument(value) {
            Ok(number) if number >= 1.0 && number.fract() == 0.0 => Ok(Self(number as u64)),
            _ => Err("it must be a whole number greater than zero".into()),
        }
    }
}

impl FromArgument for Size {
    fn from_argument(value: &Value) -> Result<Self, String> {
        let bytes = match value {
            Value::Int(bytes) => size::parse(&bytes.to_string())?,
            Value::Float(bytes) => size::parse(&bytes.to_string())?,
            Value::Text(text) => size::parse(text)?,
            _ => return Err("it must be a size: bytes, or text such as '10MB'".into()),
        };
        Ok(Self(bytes))
    }
}

/// A partition's label, or a struct of keys and values.
impl FromArgument for PartitionFilter {
    fn from_argument(value: &Value) -> Result<Self, String> {
        let Value::Struct(fields) = value else { return Self::parse(&String::from_argument(value)?) };
        let mut pairs = Vec::new();
        for (key, value) in fields {
            let text = match value {
                Value::Null => "NULL".into(),
                Value::Int(number) => number.to_string(),
                Value::Float(number) => number.to_string(),
                Value::Bool(flag) => flag.to_string(),
                other => String::from_argument(other).map_err(|problem| format!("the value of '{key}': {problem}"))?,
            };
            pairs.push((key.clone(), text));
        }
        Ok(Self(pairs))
    }
}

/// `None` where the argument was left out. NULL is an error.
pub fn optional<T: FromArgument>(call: &Call, name: &str) -> Result<Option<T>> {
    match call.argument(name) {
        None => Ok(None),
        Some(Value::Null) => Err(Error::argument(name, "it must not be NULL")),
        Some(value) => T::from_argument(value).map(Some).map_err(|problem| Error::argument(name, problem)),
    }
}

pub fn required<T: FromArgument>(call: &Call, name: &str) -> Result<T> {
    optional(call, name)?.ok_or_else(|| Error::argument(name, "it must be given"))
}

/// False where the argument was left out.
pub fn flag(call: &Call, name: &str) -> Result<bool> {
    Ok(optional(call, name)?.unwrap_or(false))
}

/// What the caller should be told about arguments that are valid, and hardly what was meant.
pub fn warnings(call: &Call) -> Vec<String> {
    let bare_number = match call.argument("target_file_size") {
        Some(value) => f64::from_argument(value).ok(),
        None => None,
    };
    match bare_number {
        Some(number) if number <= LARGEST_COUNT_OF_MEGABYTES => vec![format!(
            "target_file_size => {number} means {number} bytes, as a size without a unit is in bytes; \
             for megabytes, write '{number}MB'"
        )],
        _ => Vec::new(),
    }
}

/// An interval, or text that DuckDB reads as one. Only zero needs no unit.
pub fn span(call: &Call, name: &str) -> Result<Option<Duration>> {
    let text = match call.argument(name) {
        None => return Ok(None),
        Some(Value::Interval(micros)) => format!("{micros} microseconds"),
        Some(Value::Int(number)) => number.to_string(),
        Some(Value::Float(number)) => number.to_string(),
        Some(Value::Text(text)) => text.clone(),
        Some(_) => String::new(),
    };
    span::require_unit(&text).map_err(|problem| Error::argument(name, problem))?;
    let micros = cast(call, &text, "INTERVAL")?;
    let micros = micros.ok_or_else(|| Error::argument(name, "it must be an interval, such as INTERVAL 5 MINUTES"))?;
    let micros = u64::try_from(micros).map_err(|_| Error::argument(name, "it must not be negative"))?;
    Ok(Some(Duration::from_micros(micros)))
}

/// A timestamp, or an interval before now.
pub fn moment(call: &Call, name: &str) -> Result<Option<Timestamp>> {
    let unreadable = || {
        Error::argument(name, "it must be a timestamp, or an interval before now that has a unit and is not negative")
    };
    match call.argument(name) {
        Some(Value::Time(time)) => return Ok(Some(*time)),
        Some(Value::Text(text)) if cast(call, text, "INTERVAL")?.is_none() => {
            let micros = cast(call, text, "TIMESTAMPTZ")?.ok_or_else(unreadable)?;
            return Ok(Some(Timestamp(micros)));
        }
        _ => {}
    }
    let age = span(call, name).map_err(|_| unreadable())?;
    Ok(age.map(|age| Timestamp::now().minus(age)))
}

/// The microseconds of a text as an interval or a timestamp, read in the caller's time zone.
fn cast(call: &Call, text: &str, kind: &str) -> Result<Option<i64>> {
    let connection = call.connect()?;
    if kind == "TIMESTAMPTZ" {
        connection.set("TimeZone", &call.setting("TimeZone")?)?;
    }
    let sql = format!("SELECT TRY(epoch_us($1::VARCHAR::{kind})) AS micros");
    let mut rows = connection.query(&sql, &[text.into()], |row| row.get::<Option<i64>>("micros"))?;
    Ok(rows.pop().flatten())
}

/// The schema and the table that the call names.
pub fn scope(call: &Call) -> Result<Scope> {
    let search_path = String::from_argument(&call.setting("search_path")?).unwrap_or_default();
    Ok(Scope { schema: optional(call, "schema")?, table: optional(call, "table_name")?, search_path })
}

/// The lake that the call names.
pub fn lake(call: &Call) -> Result<LakeName> {
    Ok(LakeName {
        name: required(call, "lake")?,
        metadata_catalog: optional(call, "metadata_catalog")?,
        metadata_schema: optional(call, "metadata_schema")?,
        data_path: optional(call, "data_path")?,
    })
}

/// Opens the catalog of the call's lake, on a connection of its own.
pub fn catalog(call: &Call, access: Access) -> Result<Catalog> {
    Catalog::open(call.connect()?, &lake(call)?, access, &call.cancel)
}
