//! Statements on the catalog, as templates in the SQL that DuckDB and PostgreSQL share.
//!
//! In a template, `{lake}` stands for the catalog's schema, and `$1` to `$9` for the parameters. A list of integers
//! follows `IN` or `FROM`. PostgreSQL runs the statement on the server, and refuses a result with two columns of one name.

use std::collections::BTreeSet;

use super::lake::Dialect;
use crate::host::Value;
use crate::model::{Error, FileId, Result, TableId, sql};

/// After `IN`, so many constants become a filter on the scan, where a subquery would be a join.
const MOST_CONSTANTS: usize = 5;

/// A template with its parameters.
#[derive(Clone, Debug)]
pub struct Statement {
    pub(super) template: String,
    pub(super) parameters: Vec<Value>,
}

impl Statement {
    pub fn new(template: impl Into<String>, parameters: impl Into<Vec<Value>>) -> Self {
        Self { template: template.into(), parameters: parameters.into() }
    }
}

pub fn id_list(ids: impl IntoIterator<Item = FileId>) -> Value {
    Value::List(ids.into_iter().map(|id| id.0.into()).collect())
}

/// A condition that `data_file_id` is one of these ids, with its parameters. The range lets the database skip most rows,
/// and often makes the list needless. `None` without ids.
pub fn among_data_files(ids: &BTreeSet<FileId>) -> Option<(&'static str, Vec<Value>)> {
    let (FileId(first), FileId(last)) = (*ids.first()?, *ids.last()?);
    if ids.len() as i64 == last - first + 1 {
        return Some(("data_file_id BETWEEN $1 AND $2", vec![first.into(), last.into()]));
    }
    let parameters = vec![first.into(), last.into(), id_list(ids.iter().copied())];
    Some(("data_file_id BETWEEN $1 AND $2 AND data_file_id IN $3", parameters))
}

pub fn table_list(tables: impl IntoIterator<Item = TableId>) -> Value {
    Value::List(tables.into_iter().map(|table| table.0.into()).collect())
}

/// Joins at least one SELECT as a balanced tree. A chain of thousands would pass the databases' limits on nesting.
pub fn union_all(selects: &[String]) -> String {
    if selects.len() <= 2 {
        return selects.join(" UNION ALL ");
    }
    let (left, right) = selects.split_at(selects.len() / 2);
    format!("({}) UNION ALL ({})", union_all(left), union_all(right))
}

/// Puts the schema and the parameters in their places, in the dialect of the database that runs the statement. Neither
/// is searched for further places.
pub(super) fn fill(template: &str, parameters: &[Value], schema: &str, dialect: Dialect) -> Result<String> {
    let mut parts = template.split('$');
    let mut filled = parts.next().unwrap_or_default().replace("{lake}", schema);
    for part in parts {
        let lacking = || Error::Internal(format!("a parameter lacks in {template}"));
        let (digit, rest) = part.split_at_checked(1).ok_or_else(lacking)?;
        let number: usize = digit.parse().map_err(|_| lacking())?;
        let value = number.checked_sub(1).and_then(|index| parameters.get(index)).ok_or_else(lacking)?;
        filled += &match value {
            Value::List(items) if filled.ends_with("IN ") && (1..=MOST_CONSTANTS).contains(&items.len()) => {
                format!("({})", integers(items)?)
            }
            _ => literal(value, dialect)?,
        };
        filled += &rest.replace("{lake}", schema);
    }
    Ok(filled)
}

fn literal(value: &Value, dialect: Dialect) -> Result<String> {
    Ok(match value {
        Value::Null => "NULL".into(),
        Value::Bool(flag) => flag.to_string(),
        Value::Int(number) if *number < 0 => format!("({number})"),
        Value::Int(number) => number.to_string(),
        // An escape string means the same whatever `standard_conforming_strings` is.
        Value::Text(text) if dialect == Dialect::Postgres => format!("E{}", sql::text(&text.replace('\\', "\\\\"))),
        Value::Text(text) => sql::text(text),
        Value::List(items) => integer_list(&integers(items)?, dialect),
        other => return Err(Error::Internal(format!("{other:?} cannot be a parameter of the catalog"))),
    })
}

/// Joined by commas.
fn integers(items: &[Value]) -> Result<String> {
    let mut numbers = Vec::with_capacity(items.len());
    for item in items {
        let Value::Int(number) = item else {
            return Err(Error::Internal(format!("{item:?} cannot be in a list that is a parameter of the catalog")));
        };
        numbers.push(number.to_string());
    }
    Ok(numbers.join(","))
}

/// DuckDB and PostgreSQL parse a subquery over one text far faster than many constants.
fn integer_list(numbers: &str, dialect: Dialect) -> String {
    match dialect {
        // Given a constant list, its planner would copy each item several times.
        Dialect::DuckDb => {
            format!("(SELECT unnest(string_split(nullif(ids, ''), ','))::BIGINT FROM (VALUES ('{numbers}')) list(ids))")
        }
        Dialect::Postgres => format!("(SELECT unnest('{{{numbers}}}'::BIGINT[]))"),
        Dialect::Sqlite => format!("({numbers})"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_or_a_value_that_looks_like_a_place_stays_as_it_is() {
        let filled = fill("FROM {lake}.t WHERE a = $1", &["{lake} $1 it's".into()], "\"$1\"", Dialect::DuckDb);
        assert_eq!(filled.unwrap(), "FROM \"$1\".t WHERE a = '{lake} $1 it''s'");
    }
}
