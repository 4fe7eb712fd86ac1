//! Finds the schema and the table that a call names.

use super::schemas::{Schema, Schemas};
use crate::model::{Error, Result, Table, sql};

/// The part of a lake that a call is about.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope {
    /// A name, or a path such as `sales.eu`. The schemas nested in it are not part of the scope.
    pub schema: Option<String>,
    /// A name, `schema.table` or `lake.schema.table`, where the schema may be a path.
    pub table: Option<String>,
    /// The caller's setting, which says where a table without a schema is looked for before `main`.
    pub search_path: String,
}

impl Scope {
    pub fn is_whole_lake(&self) -> bool {
        self.schema.is_none() && self.table.is_none()
    }
}

/// All that a lake has a name for.
pub(super) struct Names<'a> {
    pub lake: &'a str,
    pub schemas: Schemas,
    pub tables: Vec<Table>,
}

impl Names<'_> {
    /// It is an error if the scope names something that is not there.
    pub fn tables_in(mut self, scope: &Scope) -> Result<Vec<Table>> {
        let lake = self.lake;
        let mut given_schema = None;
        if let Some(name) = &scope.schema {
            let id = self.schema_named(name).ok_or_else(|| self.no_schema(name))?.id;
            self.tables.retain(|table| table.schema_id == id);
            given_schema = self.schemas.0.iter().find(|schema| schema.id == id);
        }
        let Some(name) = &scope.table else { return Ok(self.tables) };
        let by_whole_name = match given_schema {
            Some(schema) => self.table_in(schema, name),
            None => self.table_on_search_path(&scope.search_path, name),
        };
        // The readings without nesting come first, so that a new nested schema never changes what a name means.
        let found = by_whole_name
            .or_else(|| self.table_after_top_level_schema(name))
            .or_else(|| self.table_after_lake_and_schema(name))
            .or_else(|| self.table_after_path(name));
        if let Some(table) = found {
            return Ok(vec![table.clone()]);
        }
        let mut message = format!("lake '{lake}' has no table '{name}'");
        if let Some(schema) = &scope.schema {
            message += &format!(" in schema '{schema}'");
        }
        let last_part = sql::name_parts(name).pop().unwrap_or_default();
        let is_similar = |table: &&Table| sql::same_name(&table.name, name) || sql::same_name(&table.name, &last_part);
        if let Some(other) = self.tables.iter().find(is_similar) {
            message += &format!("; did you mean '{other}'?");
        }
        Err(Error::Lake(message))
    }

    /// A top-level schema whose name holds a dot wins over a nested one, which quotes reach: `"sales"."eu"`.
    fn schema_named(&self, name: &str) -> Option<&Schema> {
        self.schemas.top_level(name).or_else(|| self.schema_at(&sql::name_parts(name)))
    }

    /// The path may begin with the lake's name.
    fn schema_at(&self, path: &[String]) -> Option<&Schema> {
        self.schemas.at(path).or_else(|| self.schemas.at(self.after_lake(path)?))
    }

    fn after_lake<'p>(&self, path: &'p [String]) -> Option<&'p [String]> {
        let (first, rest) = path.split_first()?;
        if sql::same_name(first, self.lake) { Some(rest) } else { None }
    }

    fn no_schema(&self, name: &str) -> Error {
        let mut message = format!("lake '{}' has no schema '{name}'", self.lake);
        let ends_in_name = |schema: &&Schema| schema.path.last().is_some_and(|last| sql::same_name(last, name));
        if let Some(nested) = self.schemas.0.iter().find(ends_in_name) {
            message += &format!("; did you mean '{}'?", nested.label);
        }
        Error::Lake(message)
    }

    /// The table of exactly that name, else one whose name differs only in letter case.
    fn table_in(&self, schema: &Schema, name: &str) -> Option<&Table> {
        let within = || self.tables.iter().filter(|table| table.schema_id == schema.id);
        within().find(|table| table.name == name).or_else(|| within().find(|table| sql::same_name(&table.name, name)))
    }

    fn table_on_search_path(&self, search_path: &str, name: &str) -> Option<&Table> {
        for place in sql::split(search_path, ',').chain(["main"]) {
            // An entry is a schema, or a database and a schema.
            let parts = sql::name_parts(place);
            let path = if parts.len() == 1 { Some(&parts[..]) } else { self.after_lake(&parts) };
            if let Some(schema) = path.and_then(|path| self.schemas.at(path))
                && let Some(table) = self.table_in(schema, name)
            {
                return Some(table);
            }
        }
        None
    }

    /// `schema.table`, where either name may hold dots without being quoted.
    fn table_after_top_level_schema(&self, name: &str) -> Option<&Table> {
        for (dot, _) in name.match_indices('.') {
            if let Some(schema) = self.schemas.top_level(&sql::unquoted(&name[..dot]))
                && let Some(table) = self.table_in(schema, &sql::unquoted(&name[dot + 1..]))
            {
                return Some(table);
            }
        }
        None
    }

    /// `lake.schema.table`.
    fn table_after_lake_and_schema(&self, name: &str) -> Option<&Table> {
        let parts = sql::name_parts(name);
        let [schema, table] = self.after_lake(&parts)? else { return None };
        self.table_in(self.schemas.top_level(schema)?, table)
    }

    /// `sales.eu.orders` or `lake.sales.eu.orders`.
    fn table_after_path(&self, name: &str) -> Option<&Table> {
        let parts = sql::name_parts(name);
        let (table, path) = parts.split_last()?;
        if path.len() < 2 {
            return None;
        }
        self.table_in(self.schema_at(path)?, table)
    }
}
