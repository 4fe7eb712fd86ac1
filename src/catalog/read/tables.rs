//! Finds tables by name, with their options and their definitions.

use std::collections::BTreeMap;

use crate::catalog::Catalog;
use crate::host::Row;
use crate::model::{
    Cancel, Column, ColumnType, ColumnVersion, Error, MappedName, Result, SortKey, Table, TableId, sql,
};

/// The part of a lake that a call is about.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope {
    pub schema: Option<String>,
    /// A name, `schema.table` or `lake.schema.table`.
    pub table: Option<String>,
    /// The caller's setting, which says where a table without a schema is looked for before `main`.
    pub search_path: String,
}

impl Scope {
    pub fn is_whole_lake(&self) -> bool {
        self.schema.is_none() && self.table.is_none()
    }
}

/// Reads a row's `path` and `path_is_relative` as a full path.
pub(in crate::catalog) fn path_under(parent: &str, row: &mut Row) -> Result<String> {
    Ok(match (row.next::<Option<&str>>()?, row.next::<Option<bool>>()?) {
        (Some(path), Some(false)) => path.into(),
        (path, _) => [parent, path.unwrap_or_default()].concat(),
    })
}

impl Catalog {
    /// The live tables in a scope, by name. It is an error if the scope names something that is not there.
    pub fn tables(&self, scope: &Scope, cancel: &Cancel) -> Result<Vec<Table>> {
        let (schemas, mut tables) = self.patiently(cancel, |_| self.schemas_and_tables())?;
        let lake = &self.lake.name;
        if let Some(wanted) = &scope.schema {
            let schema = best(schemas.iter(), |name| name, wanted)
                .ok_or_else(|| Error::Lake(format!("lake '{lake}' has no schema '{wanted}'")))?;
            tables.retain(|table| table.schema == *schema);
        }
        let Some(wanted) = &scope.table else { return Ok(tables) };
        let named = |schema: Option<&str>, name: &str| {
            let schema = schema.map(|schema| best(schemas.iter(), |name| name, schema));
            let within = tables.iter().filter(|table| schema.is_none_or(|schema| schema == Some(&table.schema)));
            best(within, |table| &table.name, name)
        };
        let is_lake = |name: &String| name.to_lowercase() == lake.to_lowercase();
        let searched = |place| match &sql::name_parts(place)[..] {
            [database @ .., schema] if database.iter().all(is_lake) => named(Some(schema), wanted),
            _ => None,
        };
        let whole = match scope.schema {
            Some(_) => named(None, wanted),
            None => sql::split(&scope.search_path, ',').chain(["main"]).find_map(searched),
        };
        let in_full = || match &sql::name_parts(wanted)[..] {
            [database, schema, name] if is_lake(database) => named(Some(schema), name),
            _ => None,
        };
        let qualified = || {
            let mut splits = wanted.match_indices('.').map(|(dot, _)| (&wanted[..dot], &wanted[dot + 1..]));
            splits.find_map(|(schema, name)| named(Some(&sql::unquoted(schema)), &sql::unquoted(name)))
        };
        match whole.or_else(qualified).or_else(in_full) {
            Some(table) => Ok(vec![table.clone()]),
            None => {
                let schema = scope.schema.as_ref().map(|schema| format!(" in schema '{schema}'")).unwrap_or_default();
                let hint = named(None, wanted).map(|other| format!("; did you mean '{other}'?")).unwrap_or_default();
                Err(Error::Lake(format!("lake '{lake}' has no table '{wanted}'{schema}{hint}")))
            }
        }
    }

    fn schemas_and_tables(&self) -> Result<(Vec<String>, Vec<Table>)> {
        let mut options = BTreeMap::<(String, i64), Vec<(String, String)>>::new();
        let sql =
            "SELECT coalesce(scope, '') AS scope, coalesce(scope_id, 0), key, value FROM {lake}.ducklake_metadata";
        self.for_each(sql, &[], |mut row| {
            options.entry((row.next()?, row.next()?)).or_default().push((row.next()?, row.next()?));
            Ok(())
        })?;
        let sql = "SELECT s.schema_id, s.schema_name, s.path, s.path_is_relative, t.table_id, t.table_name,
                          t.path AS table_path, t.path_is_relative AS table_path_is_relative
                   FROM {lake}.ducklake_schema s
                   LEFT JOIN {lake}.ducklake_table t ON t.schema_id = s.schema_id AND t.end_snapshot IS NULL
                   WHERE s.end_snapshot IS NULL";
        let (mut schemas, mut tables) = (Vec::new(), Vec::new());
        self.for_each(sql, &[], |mut row| {
            let (schema_id, schema): (i64, String) = (row.next()?, row.next()?);
            let schema_folder = path_under(&self.lake.data_path, &mut row)?;
            if let Some(id) = row.next::<Option<TableId>>()? {
                let scopes = [("", 0), ("schema", schema_id), ("table", id.0)];
                let options = scopes.iter().filter_map(|&(scope, id)| options.get(&(scope.into(), id))).flatten();
                let (name, folder) = (row.next()?, path_under(&schema_folder, &mut row)?);
                tables.push(Table {
                    id,
                    schema_id,
                    schema: schema.clone(),
                    name,
                    folder,
                    options: options.cloned().collect(),
                });
            }
            schemas.push(schema);
            Ok(())
        })?;
        tables.sort_by(|a, b| (&a.schema, &a.name).cmp(&(&b.schema, &b.name)));
        schemas.sort();
        schemas.dedup();
        Ok((schemas, tables))
    }

    pub(in crate::catalog) fn column_versions(&self, table: TableId) -> Result<Vec<ColumnVersion>> {
        let sql =
            "SELECT column_id, column_name, column_type, initial_default, parent_column, begin_snapshot, end_snapshot
                   FROM {lake}.ducklake_column WHERE table_id = $1 ORDER BY column_order, column_id, begin_snapshot";
        self.query(sql, &[table.0.into()], |mut row| {
            let (id, name, kind) = (row.next()?, row.next()?, ColumnType::parse(row.next()?));
            let column = Column { id, name, kind, default: row.next()?, children: Vec::new() };
            Ok(ColumnVersion { column, parent: row.next()?, begin: row.next()?, end: row.next()? })
        })
    }

    /// Keys in another SQL dialect are left out, as DuckLake leaves them out.
    pub(in crate::catalog) fn sort_keys(&self, table: TableId) -> Result<Vec<SortKey>> {
        let sql =
            "SELECT e.expression, upper(e.sort_direction) LIKE 'DESC%' AS descending, upper(e.null_order) LIKE '%FIRST'
                   FROM {lake}.ducklake_sort_info i JOIN {lake}.ducklake_sort_expression e USING (sort_id, table_id)
                   WHERE table_id = $1 AND i.end_snapshot IS NULL AND e.dialect = 'duckdb' ORDER BY e.sort_key_index";
        self.query(sql, &[table.0.into()], |mut row| {
            Ok(SortKey { expression: row.next()?, descending: row.next()?, nulls_first: row.next()? })
        })
    }

    pub(in crate::catalog) fn mappings(&self, table: TableId) -> Result<BTreeMap<i64, Vec<MappedName>>> {
        let sql = "SELECT mapping_id, n.column_id, n.parent_column, n.source_name, n.target_field_id, n.is_partition
                   FROM {lake}.ducklake_column_mapping m JOIN {lake}.ducklake_name_mapping n USING (mapping_id)
                   WHERE m.table_id = $1 ORDER BY mapping_id, n.column_id DESC";
        // A child has a higher id than its parent, so it is read first.
        let mut by_parent = BTreeMap::<(i64, Option<i64>), Vec<MappedName>>::new();
        self.for_each(sql, &[table.0.into()], |mut row| {
            let (mapping, id, parent) = (row.next()?, row.next()?, row.next()?);
            let (name, field, in_path) = (row.next()?, row.next()?, row.next::<Option<bool>>()? == Some(true));
            let children = by_parent.remove(&(mapping, Some(id))).unwrap_or_default();
            by_parent.entry((mapping, parent)).or_default().insert(0, MappedName { name, field, in_path, children });
            Ok(())
        })?;
        Ok(by_parent
            .into_iter()
            .filter(|((_, parent), _)| parent.is_none())
            .map(|(key, names)| (key.0, names))
            .collect())
    }
}

/// The item of exactly that name, else one whose name differs only in case.
fn best<'a, T>(
    mut items: impl Iterator<Item = &'a T> + Clone,
    name: impl Fn(&T) -> &String,
    wanted: &str,
) -> Option<&'a T> {
    let lower = wanted.to_lowercase();
    items.clone().find(|item| name(item) == wanted).or_else(|| items.find(|item| name(item).to_lowercase() == lower))
}
