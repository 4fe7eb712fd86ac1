//! Reads settings from arguments, and shows them in results. Both go through JSON, which is their stored form.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use super::arguments::{self, FromArgument, Size};
use crate::host::{Call, Type, Value};
use crate::model::{Accepts, Error, PartitionFilter, Result, SETTINGS, Setting, Stated, Tier};

const TIER: [(&str, Type); 2] = [("max_file_size", Type::Int), ("target_file_size", Type::Int)];

/// The settings among a call's arguments. NULL is an error.
pub fn given(call: &Call) -> Result<Stated> {
    read(call, SETTINGS.iter())
}

/// Those of these settings that the call gives.
pub fn read<'a>(call: &Call, settings: impl Iterator<Item = &'a Setting>) -> Result<Stated> {
    let mut values = json!({});
    for setting in settings.filter(|setting| call.argument(setting.name).is_some()) {
        values[setting.name] = read_value(call, setting)?;
    }
    let given: Stated = from_json(values)?;
    given.validate()?;
    Ok(given)
}

/// The settings that DuckDB has too, as the caller's session has them.
pub fn of_session(call: &Call) -> Result<Stated> {
    let threads = number_of_session(call, "threads")?.map(|threads| threads as usize);
    Ok(Stated { threads, memory_limit: number_of_session(call, "memory_limit")?, ..Stated::default() })
}

/// One of DuckDB's settings that is a count or a size, as the caller has it.
pub fn number_of_session(call: &Call, name: &str) -> Result<Option<u64>> {
    Ok(Size::from_argument(&call.setting(name)?).ok().map(|size| size.0))
}

fn read_value(call: &Call, &Setting { name, accepts, .. }: &Setting) -> Result<Json> {
    let refuse = |problem: &str| Err(Error::argument(name, problem));
    match accepts {
        Accepts::Flag => to_json(arguments::required::<bool>(call, name)?),
        Accepts::Count(least, most) => match arguments::required::<f64>(call, name)? {
            count if count.fract() == 0.0 && count >= least as f64 && count as u64 <= most => to_json(count as u64),
            _ => refuse(&format!("it must be {}", describe(accepts))),
        },
        Accepts::Number(least, most) => match arguments::required::<f64>(call, name)? {
            number if (least..=most).contains(&number) => to_json(number),
            number => refuse(&format!("it must be {}, and {number} is not", describe(accepts))),
        },
        Accepts::Size | Accepts::SizeAboveZero => match arguments::required::<Size>(call, name)? {
            Size(0) if accepts == Accepts::SizeAboveZero => refuse("must be more than zero"),
            Size(bytes) => to_json(bytes),
        },
        Accepts::Span(least) => match arguments::span(call, name)?.unwrap_or_default() {
            span if span >= least => to_json(span),
            _ if least < Duration::from_secs(1) => refuse("it must be more than zero"),
            _ => refuse("it must be at least a second"),
        },
        Accepts::Moment => to_json(arguments::moment(call, name)?),
        Accepts::Name => match arguments::required::<String>(call, name)? {
            text if text.is_empty() => refuse("must not be empty"),
            text => to_json(text),
        },
        Accepts::OneOf(choices) => match arguments::required::<String>(call, name)?.trim().to_lowercase() {
            text if choices.contains(&text.as_str()) => to_json(text),
            text => refuse(&format!("it must be {}, not '{text}'", describe(accepts))),
        },
        Accepts::Columns => to_json(arguments::required::<Vec<String>>(call, name)?),
        Accepts::Tiers => to_json(arguments::required::<Vec<Tier>>(call, name)?),
        Accepts::Partition => to_json(arguments::required::<PartitionFilter>(call, name)?),
    }
}

/// The values that a setting accepts, in words.
pub fn describe(accepts: Accepts) -> String {
    match accepts {
        Accepts::Flag => "true or false".into(),
        Accepts::Count(least, u64::MAX) => format!("a whole number of at least {least}"),
        Accepts::Count(least, most) => format!("a whole number from {least} to {most}"),
        Accepts::Number(least, f64::INFINITY) => format!("a number of at least {least}"),
        Accepts::Number(least, most) => format!("a number between {least} and {most}"),
        Accepts::Size | Accepts::SizeAboveZero => "bytes, or a size such as 128MB".into(),
        Accepts::Span(_) => "a duration with its unit, such as '2 hours'".into(),
        Accepts::Moment => "a timestamp, or a duration before now such as '2 hours'".into(),
        Accepts::Name => "a name".into(),
        Accepts::OneOf(choices) => format!("'{}'", choices.join("' or '")),
        Accepts::Columns => "a list of column names".into(),
        Accepts::Tiers => "a list of structs of max_file_size and target_file_size".into(),
        Accepts::Partition => "pairs of key=value, joined by /".into(),
    }
}

const SHAPE_OF_TIERS: &str = "it must be a list such as [{'max_file_size': '1MB', 'target_file_size': '10MB'}]";

impl FromArgument for Vec<Tier> {
    fn from_argument(value: &Value) -> Result<Self, String> {
        let Value::List(items) = value else { return Err(SHAPE_OF_TIERS.into()) };
        let mut tiers = Vec::new();
        for (number, item) in (1..).zip(items) {
            tiers.push(read_tier(number, item)?);
        }
        Ok(tiers)
    }
}

fn read_tier(number: u32, item: &Value) -> Result<Tier, String> {
    let Value::Struct(fields) = item else { return Err(SHAPE_OF_TIERS.into()) };
    for (name, _) in fields {
        if !TIER.iter().any(|(known, _)| known.eq_ignore_ascii_case(name)) {
            return Err(format!("a tier has no field '{name}', only max_file_size and target_file_size"));
        }
    }
    let size = |wanted: &str| match fields.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)) {
        None | Some((_, Value::Null)) => Err(format!("tier {number} lacks its {wanted}")),
        Some((_, size)) => Size::from_argument(size).map_err(|cause| format!("tier {number}, {wanted}: {cause}")),
    };
    Ok(Tier { max_file_size: size("max_file_size")?.0, target_file_size: size("target_file_size")?.0 })
}

/// The type of a column that shows a setting.
pub fn column_type(accepts: Accepts) -> Type {
    match accepts {
        Accepts::Flag => Type::Bool,
        Accepts::Count(..) | Accepts::Size | Accepts::SizeAboveZero => Type::Int,
        Accepts::Number(..) => Type::Float,
        Accepts::Span(_) => Type::Interval,
        Accepts::Moment => Type::Time,
        Accepts::Name | Accepts::OneOf(_) | Accepts::Partition => Type::Text,
        Accepts::Columns => Type::List(&Type::Text),
        Accepts::Tiers => Type::List(&Type::Struct(&TIER)),
    }
}

/// A stored value, as a cell of a column of this type.
pub fn cell(kind: Type, value: &Json) -> Result<Value> {
    Ok(match (kind, value) {
        (_, Json::Null) => Value::Null,
        (Type::List(item), Json::Array(items)) => {
            Value::List(items.iter().map(|value| cell(*item, value)).collect::<Result<_>>()?)
        }
        (Type::Struct(fields), _) => {
            let field = |&(name, kind): &(&str, Type)| Ok((name.into(), cell(kind, &value[name])?));
            Value::Struct(fields.iter().map(field).collect::<Result<_>>()?)
        }
        (Type::Interval, _) => from_json::<Duration>(value.clone())?.into(),
        (Type::Bool, _) => value.as_bool().into(),
        (Type::Int, _) => value.as_u64().into(),
        (Type::Float, _) => value.as_f64().into(),
        _ => value.as_str().into(),
    })
}

pub fn to_json(value: impl Serialize) -> Result<Json> {
    serde_json::to_value(value).map_err(|error| Error::Internal(error.to_string()))
}

pub fn from_json<T: DeserializeOwned>(value: Json) -> Result<T> {
    serde_json::from_value(value).map_err(|error| Error::Internal(error.to_string()))
}
