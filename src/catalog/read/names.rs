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
            let id = self.schema_id(name)?;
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

    pub fn schema_id(&self, name: &str) -> Result<i64> {
        self.schema_named(name).map(|schema| schema.id).ok_or_else(|| self.no_schema(name))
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

#[cfg(test)]
mod tests {
    use super::super::schemas::SchemaRow;
    use super::*;

    /// Each schema has a table `orders`. A schema's id is its place in the list.
    fn find(schemas: &[(&str, Option<i64>)], scope: &Scope) -> Result<Vec<i64>> {
        let mut rows = Vec::new();
        for (id, &(name, parent)) in (0..).zip(schemas) {
            rows.push(SchemaRow { id, name: name.into(), folder: String::new(), parent });
        }
        let schemas = Schemas::new(&rows);
        let mut tables = Vec::new();
        for Schema { id, label, .. } in &schemas.0 {
            tables.push(Table { schema_id: *id, schema: label.clone(), name: "orders".into(), ..Table::default() });
        }
        let found = Names { lake: "lake", schemas, tables }.tables_in(scope)?;
        Ok(found.iter().map(|table| table.schema_id).collect())
    }

    fn table(name: &str) -> Scope {
        Scope { table: Some(name.into()), ..Scope::default() }
    }

    fn schema(name: &str) -> Scope {
        Scope { schema: Some(name.into()), ..Scope::default() }
    }

    const NESTED: [(&str, Option<i64>); 4] = [("sales", None), ("eu", Some(0)), ("eu", None), ("a.b", Some(1))];

    #[test]
    fn a_nested_schema_is_never_taken_for_a_top_level_one() {
        for (scope, id) in [
            (schema("sales"), 0),
            (schema("sales.eu"), 1),
            (schema("LAKE.Sales.\"EU\""), 1),
            (schema("eu"), 2),
            (table("sales.eu.orders"), 1),
            (table("lake.sales.eu.orders"), 1),
            (table("eu.orders"), 2),
            (table("lake.eu.orders"), 2),
            (table("sales.eu.\"a.b\".orders"), 3),
            (Scope { search_path: "lake.sales.eu".into(), ..table("orders") }, 1),
            (Scope { search_path: "eu".into(), ..table("orders") }, 2),
        ] {
            assert_eq!(find(&NESTED, &scope), Ok(vec![id]), "{scope:?}");
        }
    }

    #[test]
    fn the_last_part_of_a_nested_name_finds_nothing_but_a_hint() {
        for (scope, hint) in [(schema("eu"), "'sales.eu'?"), (table("eu.orders"), "did you mean")] {
            assert!(find(&NESTED[..2], &scope).unwrap_err().to_string().contains(hint));
        }
    }

    #[test]
    fn a_name_keeps_its_meaning_when_a_nested_schema_could_have_it_too() {
        let rivals = [("sales", None), ("eu", Some(0)), ("sales.eu", None), ("lake", None), ("sales", Some(3))];
        for (scope, id) in [
            (schema("sales.eu"), 2),
            (table("sales.eu.orders"), 2),
            (table("lake.sales.orders"), 0),
            (schema("\"sales\".\"eu\""), 1),
            (table("\"sales\".\"eu\".orders"), 1),
            (table("lake.lake.sales.orders"), 4),
        ] {
            assert_eq!(find(&rivals, &scope), Ok(vec![id]), "{scope:?}");
        }
    }

    #[test]
    fn schemas_in_a_circle_or_under_a_dropped_one_are_left_out() {
        let damaged = [("main", None), ("a", Some(2)), ("b", Some(1)), ("orphan", Some(9))];
        assert_eq!(find(&damaged, &Scope::default()), Ok(vec![0]));
    }
}
