//! Inserts rows into DuckLake's tables by the names of their fields.

use super::contention::classify;
use super::database::Catalog;
use crate::host::{Type, Value};
use crate::model::{Error, Result, sql};

/// A row to insert. A column that it does not name is NULL.
#[derive(Clone, Default)]
pub struct NewRow {
    fields: Vec<Field>,
}

#[derive(Clone)]
struct Field {
    column: &'static str,
    value: Value,
}

impl NewRow {
    pub fn with(mut self, column: &'static str, value: impl Into<Value>) -> Self {
        self.fields.push(Field { column, value: value.into() });
        self
    }

    fn value(&self, column: &str) -> Value {
        let field = self.fields.iter().find(|field| field.column == column);
        field.map_or(Value::Null, |field| field.value.clone())
    }
}

impl Catalog {
    /// Inserts all rows in one statement, without the columns that the catalog's version lacks. The values never
    /// become SQL text, so they may hold keys.
    pub(in crate::catalog) fn insert_rows(&self, table: &str, rows: &[NewRow]) -> Result<()> {
        // A column that is NULL in every row has no type to go by, and is left out too.
        let mut columns: Vec<(&str, Type)> = Vec::new();
        for Field { column, value } in rows.iter().flat_map(|row| &row.fields) {
            let is_listed = columns.iter().any(|(name, _)| name == column);
            if !is_listed && *value != Value::Null && self.version.has_column(table, column) {
                columns.push((column, type_of(value)?));
            }
        }
        let values = |row: &NewRow| columns.iter().map(|(name, _)| row.value(name)).collect();
        self.insert(table, &columns, rows.iter().map(values))
    }

    pub(in crate::catalog) fn insert(
        &self,
        table: &str,
        columns: &[(&str, Type)],
        rows: impl Iterator<Item = Vec<Value>>,
    ) -> Result<()> {
        let mut rows = rows.peekable();
        if rows.peek().is_none() {
            return Ok(());
        }
        let names: Vec<_> = columns.iter().map(|(name, _)| sql::identifier(name)).collect();
        let types: Vec<_> = columns.iter().map(|(_, kind)| *kind).collect();
        let target = format!("{}.{}", self.schema_in_duckdb(), sql::identifier(table));
        let statement = format!("INSERT INTO {target} ({}) FROM appended_data", names.join(", "));
        self.connection.execute_over(&statement, &types, rows).map_err(classify)
    }
}

fn type_of(value: &Value) -> Result<Type> {
    match value {
        Value::Bool(_) => Ok(Type::Bool),
        Value::Int(_) => Ok(Type::Int),
        Value::Text(_) => Ok(Type::Text),
        Value::Time(_) => Ok(Type::Time),
        other => Err(Error::Internal(format!("no column of the catalog takes {other:?}"))),
    }
}
