//! SQL values as plain Rust data, and their way into and out of DuckDB.

use std::time::Duration;

use libduckdb_sys as ffi;

use super::handle::{Owned, c_string, raw_handles, text_of};
use crate::model::{Error, Result, Timestamp};

const DAY: i64 = 86_400_000_000;

/// An argument, a parameter, a setting or a cell of our result.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// Also the text of an argument whose type has no other form here.
    Text(String),
    Blob(Vec<u8>),
    /// Microseconds, with a month as 30 days.
    Interval(i64),
    Time(Timestamp),
    List(Vec<Value>),
    Struct(Vec<(String, Value)>),
}

/// The SQL type of a column of our result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Bool,
    Int,
    Float,
    Text,
    Blob,
    Interval,
    Time,
    List(&'static Type),
    Struct(&'static [(&'static str, Type)]),
}

macro_rules! value_from {
    ($($source:ty: $name:ident => $value:expr;)*) => {$(
        impl From<$source> for Value {
            fn from($name: $source) -> Self {
                $value
            }
        }
    )*};
}

value_from! {
    bool: flag => Self::Bool(flag);
    i64: number => Self::Int(number);
    u64: number => Self::Int(i64::try_from(number).unwrap_or(i64::MAX));
    usize: number => Self::from(number as u64);
    f64: number => Self::Float(number);
    &str: text => Self::Text(text.into());
    String: text => Self::Text(text);
    Timestamp: time => Self::Time(time);
    Duration: span => Self::Interval(i64::try_from(span.as_micros()).unwrap_or(i64::MAX));
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// A type without parameters or children.
pub(super) fn simple_type(id: ffi::duckdb_type) -> Owned<ffi::duckdb_logical_type> {
    // SAFETY: any type id may be passed, and the new type is ours.
    unsafe { Owned::new(ffi::duckdb_create_logical_type(id), ffi::duckdb_destroy_logical_type) }
}

impl Type {
    pub(super) fn to_duckdb(self) -> Result<Owned<ffi::duckdb_logical_type>> {
        Ok(match self {
            Self::Bool => simple_type(ffi::DUCKDB_TYPE_DUCKDB_TYPE_BOOLEAN),
            Self::Int => simple_type(ffi::DUCKDB_TYPE_DUCKDB_TYPE_BIGINT),
            Self::Float => simple_type(ffi::DUCKDB_TYPE_DUCKDB_TYPE_DOUBLE),
            Self::Text => simple_type(ffi::DUCKDB_TYPE_DUCKDB_TYPE_VARCHAR),
            Self::Blob => simple_type(ffi::DUCKDB_TYPE_DUCKDB_TYPE_BLOB),
            Self::Interval => simple_type(ffi::DUCKDB_TYPE_DUCKDB_TYPE_INTERVAL),
            Self::Time => simple_type(ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIMESTAMP_TZ),
            // SAFETY: the item's type is alive, and is copied.
            Self::List(item) => unsafe {
                Owned::new(ffi::duckdb_create_list_type(item.to_duckdb()?.raw()), ffi::duckdb_destroy_logical_type)
            },
            Self::Struct(fields) => {
                let types = fields.iter().map(|(_, kind)| kind.to_duckdb()).collect::<Result<Vec<_>>>()?;
                let names = fields.iter().map(|(name, _)| c_string(name)).collect::<Result<Vec<_>>>()?;
                let mut raw_names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
                let count = fields.len() as u64;
                // SAFETY: both arrays hold `count` live entries, which are copied.
                unsafe {
                    let raw =
                        ffi::duckdb_create_struct_type(raw_handles(&types).as_mut_ptr(), raw_names.as_mut_ptr(), count);
                    Owned::new(raw, ffi::duckdb_destroy_logical_type)
                }
            }
        })
    }
}

pub(super) fn interval(micros: i64) -> ffi::duckdb_interval {
    ffi::duckdb_interval { months: 0, days: (micros / DAY) as i32, micros: micros % DAY }
}

impl Value {
    /// As a statement's parameter. A list's items become text.
    pub(super) fn to_duckdb(&self) -> Result<Owned<ffi::duckdb_value>> {
        // SAFETY: every pointer is to live data of the stated length, which DuckDB copies.
        let value = unsafe {
            match self {
                Self::Null => ffi::duckdb_create_null_value(),
                Self::Bool(flag) => ffi::duckdb_create_bool(*flag),
                Self::Int(number) => ffi::duckdb_create_int64(*number),
                Self::Float(number) => ffi::duckdb_create_double(*number),
                Self::Text(text) => ffi::duckdb_create_varchar_length(text.as_ptr().cast(), text.len() as u64),
                Self::Blob(bytes) => ffi::duckdb_create_blob(bytes.as_ptr(), bytes.len() as u64),
                Self::Time(time) => ffi::duckdb_create_timestamp_tz(ffi::duckdb_timestamp { micros: time.0 }),
                Self::Interval(micros) => ffi::duckdb_create_interval(interval(*micros)),
                Self::List(items) => {
                    let items = items.iter().map(Self::to_duckdb).collect::<Result<Vec<_>>>()?;
                    let text = simple_type(ffi::DUCKDB_TYPE_DUCKDB_TYPE_VARCHAR);
                    ffi::duckdb_create_list_value(text.raw(), raw_handles(&items).as_mut_ptr(), items.len() as u64)
                }
                Self::Struct(_) => return Err(Error::Internal("a struct as a parameter".into())),
            }
        };
        // SAFETY: the value is new, and so ours.
        Ok(unsafe { Owned::new(value, ffi::duckdb_destroy_value) })
    }

    /// Reads a value and frees it.
    ///
    /// # Safety
    /// `value` is a live value that the caller owns.
    pub(super) unsafe fn take(value: ffi::duckdb_value) -> Self {
        // SAFETY: the caller's promise.
        let _owned = unsafe { Owned::new(value, ffi::duckdb_destroy_value) };
        // SAFETY: each getter is called on a value of its type that is not NULL.
        unsafe {
            if ffi::duckdb_is_null_value(value) {
                return Self::Null;
            }
            let text = || take_text(ffi::duckdb_get_varchar(value));
            let kind = ffi::duckdb_get_value_type(value);
            match ffi::duckdb_get_type_id(kind) {
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_BOOLEAN => Self::Bool(ffi::duckdb_get_bool(value)),
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_TINYINT..=ffi::DUCKDB_TYPE_DUCKDB_TYPE_UBIGINT
                | ffi::DUCKDB_TYPE_DUCKDB_TYPE_HUGEINT
                | ffi::DUCKDB_TYPE_DUCKDB_TYPE_UHUGEINT => match text().parse() {
                    Ok(number) => Self::Int(number),
                    Err(_) => Self::Float(ffi::duckdb_get_double(value)),
                },
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_FLOAT
                | ffi::DUCKDB_TYPE_DUCKDB_TYPE_DOUBLE
                | ffi::DUCKDB_TYPE_DUCKDB_TYPE_DECIMAL => Self::Float(ffi::duckdb_get_double(value)),
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_INTERVAL => Self::Interval(micros_of(ffi::duckdb_get_interval(value))),
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIMESTAMP_TZ => {
                    Self::Time(Timestamp(ffi::duckdb_get_timestamp_tz(value).micros))
                }
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_LIST => {
                    let items = 0..ffi::duckdb_get_list_size(value);
                    Self::List(items.map(|item| Self::take(ffi::duckdb_get_list_child(value, item))).collect())
                }
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_STRUCT => {
                    let mut fields = Vec::new();
                    for number in 0..ffi::duckdb_struct_type_child_count(kind) {
                        let name = take_text(ffi::duckdb_struct_type_child_name(kind, number));
                        fields.push((name, Self::take(ffi::duckdb_get_struct_child(value, number))));
                    }
                    Self::Struct(fields)
                }
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_VARCHAR => {
                    // C text ends at a NUL, which could turn a name into another one. The value's SQL literal then
                    // lacks its closing quote, and the NUL is put back so that the name is refused.
                    let quotes = take_text(ffi::duckdb_value_to_string(value)).matches('\'').count();
                    Self::Text(if quotes % 2 == 1 { text() + "\0" } else { text() })
                }
                _ => Self::Text(text()),
            }
        }
    }
}

fn micros_of(span: ffi::duckdb_interval) -> i64 {
    let days = i64::from(span.months) * 30 + i64::from(span.days);
    days.saturating_mul(DAY).saturating_add(span.micros)
}

/// Copies a text and frees it.
///
/// # Safety
/// DuckDB has allocated `text`, and the caller owns it.
unsafe fn take_text(text: *mut std::ffi::c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe {
        let copy = text_of(text);
        ffi::duckdb_free(text.cast());
        copy
    }
}
