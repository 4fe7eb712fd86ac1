//! Inserts rows into DuckLake's tables by the names of their fields.

use super::contention::classify;
use super::database::Catalog;
use crate::host::{Type, Value};
use crate::model::{Error, Result, sql};

/// A row to insert. A column that it does not name is NULL.
#[derive(Clone, Default)]
pub struct NewRow {
    fields: Vec<NamedValue>,
}

#[derive(Clone)]
struct NamedValue {
    column: &'static str,
    value: Value,
}

impl NewRow {
    pub fn with(mut self, column: &'static str, value: impl Into<Value>) -> Self {
        self.fields.push(NamedValue { column, value: value.into() });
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
        if rows.is_empty() {
            return Ok(());
        }
        // A column that is NULL in every row has no type to go by, and is left out too.
        let mut columns = Vec::new();
        let mut types = Vec::new();
        for NamedValue { column, value } in rows.iter().flat_map(|row| &row.fields) {
            if !columns.contains(column) && *value != Value::Null && self.version.has_column(table, column) {
                columns.push(*column);
                types.push(type_of(value)?);
            }
        }
        let names: Vec<_> = columns.iter().map(|column| sql::identifier(column)).collect();
        let target = format!("{}.{}", self.schema_in_duckdb(), sql::identifier(table));
        let statement = format!("INSERT INTO {target} ({}) FROM appended_data", names.join(", "));
        let values_of = |row: &NewRow| columns.iter().map(|column| row.value(column)).collect();
        self.write(|| self.connection.execute_over(&statement, &types, rows.iter().map(values_of)).map_err(classify))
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
