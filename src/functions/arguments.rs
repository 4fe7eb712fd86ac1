//! Reads arguments as the types that they must have. An error names the argument.

use crate::catalog::{Access, Catalog, LakeName, Scope};
use crate::host::{Call, Value};
use crate::model::{Error, Result, size};

/// The named arguments that say where a lake's catalog and files are, for when DuckDB does not tell.
pub const LAKE: [&str; 3] = ["metadata_catalog", "metadata_schema", "data_path"];
/// The named arguments of every function that takes an optional table.
pub const SCOPE: [&str; 2] = ["table_name", "schema"];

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

pub fn count(call: &Call, name: &str) -> Result<Option<u64>> {
    Ok(optional::<Count>(call, name)?.map(|count| count.0))
}

pub fn scope(call: &Call) -> Result<Scope> {
    Ok(Scope { schema: optional(call, "schema")?, table: optional(call, "table_name")? })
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
    Catalog::open(call.connect()?, &lake(call)?, access)
}
