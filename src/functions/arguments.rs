//! Reads arguments as the types that they must have. An error names the argument.

use std::time::Duration;

use crate::catalog::{Access, Catalog, LakeName, Scope};
use crate::host::{Call, Value};
use crate::model::{Error, PartitionFilter, Result, Timestamp, size};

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
        match value {
            Value::Bool(flag) => Some(*flag),
            Value::Int(number @ (0 | 1)) => Some(*number == 1),
            Value::Text(text) => text.trim().to_lowercase().parse().ok(),
            _ => None,
        }
        .ok_or_else(|| "it must be true or false".into())
    }
}

impl FromArgument for f64 {
    fn from_argument(value: &Value) -> Result<Self, String> {
        match value {
            Value::Int(number) => Some(*number as f64),
            Value::Float(number) => Some(*number),
            Value::Text(text) => text.trim().parse().ok(),
            _ => None,
        }
        .filter(|number: &f64| number.is_finite())
        .ok_or_else(|| "it must be a finite number".into())
    }
}

impl FromArgument for Count {
    fn from_argument(value: &Value) -> Result<Self, String> {
        let whole = f64::from_argument(value).ok().filter(|number| *number >= 1.0 && number.fract() == 0.0);
        whole.map(|number| Self(number as u64)).ok_or_else(|| "it must be a whole number greater than zero".into())
    }
}

impl FromArgument for Size {
    fn from_argument(value: &Value) -> Result<Self, String> {
        match value {
            Value::Int(bytes) => size::parse(&bytes.to_string()),
            Value::Float(bytes) => size::parse(&bytes.to_string()),
            Value::Text(text) => size::parse(text),
            _ => Err("it must be a size: bytes, or text such as '10MB'".into()),
        }
        .map(Self)
    }
}

impl FromArgument for PartitionFilter {
    fn from_argument(value: &Value) -> Result<Self, String> {
        let Value::Struct(fields) = value else { return Self::parse(&String::from_argument(value)?) };
        let pair = |(key, value): &(String, Value)| match value {
            Value::Null => Ok((key.clone(), "NULL".into())),
            Value::Int(number) => Ok((key.clone(), number.to_string())),
            Value::Bool(flag) => Ok((key.clone(), flag.to_string())),
            other => String::from_argument(other)
                .map(|text| (key.clone(), text))
                .map_err(|problem| format!("the value of '{key}': {problem}")),
        };
        fields.iter().map(pair).collect::<Result<_, _>>().map(Self)
    }
}

pub fn optional<T: FromArgument>(call: &Call, name: &str) -> Result<Option<T>> {
    let read =
        |value: &Value| if *value == Value::Null { Err("it must not be NULL".into()) } else { T::from_argument(value) };
    call.argument(name).map(read).transpose().map_err(|problem| Error::argument(name, problem))
}

pub fn required<T: FromArgument>(call: &Call, name: &str) -> Result<T> {
    optional(call, name)?.ok_or_else(|| Error::argument(name, "it must be given"))
}

pub fn flag(call: &Call, name: &str) -> Result<bool> {
    Ok(optional(call, name)?.unwrap_or(false))
}

pub fn size(call: &Call, name: &str) -> Result<Option<u64>> {
    Ok(optional::<Size>(call, name)?.map(|size| size.0))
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

pub fn count(call: &Call, name: &str) -> Result<Option<u64>> {
    Ok(optional::<Count>(call, name)?.map(|count| count.0))
}

/// An interval, or text that DuckDB reads as one.
pub fn span(call: &Call, name: &str) -> Result<Option<Duration>> {
    let micros = match call.argument(name) {
        None => return Ok(None),
        Some(Value::Interval(micros)) => Some(*micros),
        Some(Value::Text(text)) => cast(call, text, "INTERVAL")?,
        Some(_) => None,
    };
    let micros = micros.ok_or_else(|| Error::argument(name, "it must be an interval, such as INTERVAL 5 MINUTES"))?;
    let micros = u64::try_from(micros).map_err(|_| Error::argument(name, "it must not be negative"))?;
    Ok(Some(Duration::from_micros(micros)))
}

/// A timestamp, or an interval before now.
pub fn moment(call: &Call, name: &str) -> Result<Option<Timestamp>> {
    let unreadable = || Error::argument(name, "it must be a timestamp, or an interval before now that is not negative");
    match call.argument(name) {
        Some(Value::Time(time)) => Ok(Some(*time)),
        Some(Value::Text(text)) if cast(call, text, "INTERVAL")?.is_none() => {
            cast(call, text, "TIMESTAMPTZ")?.map(|micros| Some(Timestamp(micros))).ok_or_else(unreadable)
        }
        _ => Ok(span(call, name).map_err(|_| unreadable())?.map(|span| Timestamp::now().minus(span))),
    }
}

/// The microseconds of a text as an interval or a timestamp, read in the caller's time zone.
fn cast(call: &Call, text: &str, kind: &str) -> Result<Option<i64>> {
    let connection = call.connect()?;
    if kind == "TIMESTAMPTZ" {
        connection.set("TimeZone", &call.setting("TimeZone")?)?;
    }
    let sql = format!("SELECT TRY(epoch_us($1::VARCHAR::{kind}))");
    Ok(connection.query(&sql, &[text.into()], |mut row| row.next())?.pop().flatten())
}

pub fn scope(call: &Call) -> Result<Scope> {
    let search_path = String::from_argument(&call.setting("search_path")?).unwrap_or_default();
    Ok(Scope { schema: optional(call, "schema")?, table: optional(call, "table_name")?, search_path })
}

pub fn lake(call: &Call) -> Result<LakeName> {
    Ok(LakeName {
        name: required(call, "lake")?,
        metadata_catalog: optional(call, "metadata_catalog")?,
        metadata_schema: optional(call, "metadata_schema")?,
        data_path: optional(call, "data_path")?,
    })
}

pub fn catalog(call: &Call, access: Access) -> Result<Catalog> {
    Catalog::open(call.connect()?, &lake(call)?, access, &call.cancel)
}
