//! Reads a lake's schemas and tables, with their folders and options.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::names::{Names, Scope};
use super::schemas::{SchemaRow, Schemas};
use crate::catalog::connect::Catalog;
use crate::host::Row;
use crate::model::{Cancel, Result, Table, TableId};

type OptionValues = BTreeMap<String, String>;

/// The rows of `ducklake_metadata`, by what they apply to.
#[derive(Default)]
struct ScopedOptions {
    lake: OptionValues,
    schemas: HashMap<i64, OptionValues>,
    tables: HashMap<TableId, OptionValues>,
}

impl ScopedOptions {
    /// The narrowest scope wins. A nested schema does not inherit the options of the schemas above it.
    fn in_force(&self, schema: i64, table: TableId) -> OptionValues {
        let mut options = self.lake.clone();
        options.extend(self.schemas.get(&schema).cloned().unwrap_or_default());
        options.extend(self.tables.get(&table).cloned().unwrap_or_default());
        options
    }
}

/// The full path of a row's file or folder.
pub(in crate::catalog) fn path_under(parent: &str, row: Row) -> Result<String> {
    Ok(full_path(parent, row.get("path")?, row.get("path_is_relative")?))
}

/// The full path of a table's folder, from a row that joins the table with its schema.
pub(in crate::catalog) fn table_folder(data_path: &str, row: Row) -> Result<String> {
    let schema_folder = full_path(data_path, row.get("schema_path")?, row.get("in_lake")?);
    Ok(full_path(&schema_folder, row.get("table_path")?, row.get("in_schema")?))
}

fn full_path(parent: &str, path: Option<&str>, is_relative: Option<bool>) -> String {
    match path {
        Some(path) if is_relative == Some(false) => path.into(),
        _ => [parent, path.unwrap_or_default()].concat(),
    }
}

impl Catalog {
    /// The live tables in a scope, by name, in three queries. It is an error if the scope names something that is not
    /// there.
    pub fn tables(&self, scope: &Scope, cancel: &Cancel) -> Result<Vec<Table>> {
        let names = self.patiently(cancel, |_| {
            let schemas = self.live_schemas()?;
            let tables = self.live_tables(&schemas, &self.scoped_options()?)?;
            Ok(Names { lake: &self.lake.name, schemas, tables })
        })?;
        names.tables_in(scope)
    }

    /// The id and the label of the schema with this name, or else of every live schema.
    pub fn schemas(&self, name: Option<&str>, cancel: &Cancel) -> Result<Vec<(i64, String)>> {
        let schemas = self.patiently(cancel, |_| self.live_schemas())?;
        let names = Names { lake: &self.lake.name, schemas, tables: Vec::new() };
        let wanted = name.map(|name| names.schema_id(name)).transpose()?;
        let found = names.schemas.0.into_iter().filter(|schema| wanted.is_none_or(|id| id == schema.id));
        Ok(found.map(|schema| (schema.id, schema.label)).collect())
    }

    /// The folder of a nested schema is relative to the data path too, and not to its parent's folder.
    fn live_schemas(&self) -> Result<Schemas> {
        let parent = self.version().column_or_null("ducklake_schema", "parent_schema_id");
        let sql = format!(
            "SELECT schema_id, schema_name, path, path_is_relative, {parent}
             FROM {{lake}}.ducklake_schema WHERE end_snapshot IS NULL"
        );
        let rows = self.query(&sql, &[], |row| {
            Ok(SchemaRow {
                id: row.get("schema_id")?,
                name: row.get("schema_name")?,
                folder: path_under(&self.lake.data_path, row)?,
                parent: row.get("parent_schema_id")?,
            })
        })?;
        Ok(Schemas::new(&rows))
    }

    fn live_tables(&self, schemas: &Schemas, options: &ScopedOptions) -> Result<Vec<Table>> {
        let schemas: HashMap<i64, _> = schemas.0.iter().map(|schema| (schema.id, schema)).collect();
        let sql = "SELECT schema_id, table_id, table_name, path, path_is_relative
                   FROM {lake}.ducklake_table WHERE end_snapshot IS NULL";
        let mut tables = Vec::new();
        self.for_each(sql, &[], |row| {
            let Some(schema) = schemas.get(&row.get("schema_id")?) else { return Ok(()) };
            let id = row.get("table_id")?;
            tables.push(Table {
                id,
                schema_id: schema.id,
                schema: schema.label.clone(),
                nested_path: if schema.path.len() > 1 { schema.path.clone() } else { Vec::new() },
                name: row.get("table_name")?,
                folder: path_under(&schema.folder, row)?,
                options: options.in_force(schema.id, id),
            });
            Ok(())
        })?;
        tables.sort_by(|a, b| (&a.schema, &a.name).cmp(&(&b.schema, &b.name)));
        Ok(tables)
    }

    fn scoped_options(&self) -> Result<ScopedOptions> {
        let mut options = ScopedOptions::default();
        let sql = "SELECT scope, coalesce(scope_id, 0) AS scope_id, key, value FROM {lake}.ducklake_metadata";
        self.for_each(sql, &[], |row| {
            let scope: Option<&str> = row.get("scope")?;
            let id: i64 = row.get("scope_id")?;
            let of_scope = match scope {
                None | Some("") => &mut options.lake,
                Some("schema") => options.schemas.entry(id).or_default(),
                Some("table") => options.tables.entry(TableId(id)).or_default(),
                Some(_) => return Ok(()),
            };
            of_scope.insert(row.get("key")?, row.get("value")?);
            Ok(())
        })?;
        Ok(options)
    }
}
