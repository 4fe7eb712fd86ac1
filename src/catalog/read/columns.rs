//! Reads what defines the rows of tables: their columns, sort keys and name mappings.

use std::collections::hash_map::Entry;

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::by_table::ByTable;
use crate::catalog::connect::Catalog;
use crate::model::{Column, ColumnType, ColumnVersion, MappedName, Result, SortKey, TableId};

/// A row of `ducklake_name_mapping`.
pub(super) struct MappingRow {
    mapping: i64,
    id: i64,
    parent: Option<i64>,
    /// Without its children.
    name: MappedName,
}

impl Catalog {
    /// Every version of every field of each table, in one query.
    pub(in crate::catalog) fn column_versions_of(
        &self,
        tables: &[TableId],
    ) -> Result<HashMap<TableId, Vec<ColumnVersion>>> {
        let mut rows = self.column_rows(tables)?;
        let mut versions = HashMap::default();
        for &table in tables {
            if let Entry::Vacant(entry) = versions.entry(table) {
                entry.insert(rows.take(table)?);
            }
        }
        Ok(versions)
    }

    pub(super) fn column_rows(&self, tables: &[TableId]) -> Result<ByTable<ColumnVersion>> {
        let sql = "SELECT table_id, column_id, column_name, column_type, initial_default, parent_column,
                          begin_snapshot, end_snapshot
                   FROM {lake}.ducklake_column WHERE table_id IN $1 ORDER BY column_order, column_id, begin_snapshot";
        self.by_table(sql, tables, |_, row| {
            let column = Column {
                id: row.get("column_id")?,
                name: row.get("column_name")?,
                kind: ColumnType::parse(row.get("column_type")?),
                default: row.get("initial_default")?,
                children: Vec::new(),
            };
            Ok(ColumnVersion {
                column,
                parent: row.get("parent_column")?,
                begin: row.get("begin_snapshot")?,
                end: row.get("end_snapshot")?,
            })
        })
    }

    /// Keys in another SQL dialect are left out, as DuckLake leaves them out.
    pub(super) fn sort_keys(&self, tables: &[TableId]) -> Result<ByTable<SortKey>> {
        let sql = "SELECT table_id, e.expression, upper(e.sort_direction) LIKE 'DESC%' AS descending,
                          upper(e.null_order) LIKE '%FIRST' AS nulls_first
                   FROM {lake}.ducklake_sort_info i JOIN {lake}.ducklake_sort_expression e USING (sort_id, table_id)
                   WHERE table_id IN $1 AND i.end_snapshot IS NULL AND e.dialect = 'duckdb' ORDER BY e.sort_key_index";
        self.by_table(sql, tables, |_, row| {
            Ok(SortKey {
                expression: row.get("expression")?,
                descending: row.get("descending")?,
                nulls_first: row.get("nulls_first")?,
            })
        })
    }

    pub(super) fn mapping_rows(&self, tables: &[TableId]) -> Result<ByTable<MappingRow>> {
        let sql = "SELECT m.table_id, mapping_id, n.column_id, n.parent_column, n.source_name, n.target_field_id,
                          n.is_partition
                   FROM {lake}.ducklake_column_mapping m JOIN {lake}.ducklake_name_mapping n USING (mapping_id)
                   WHERE m.table_id IN $1 ORDER BY mapping_id, n.column_id";
        self.by_table(sql, tables, |_, row| {
            let in_path = row.get::<Option<bool>>("is_partition")? == Some(true);
            let (name, field) = (row.get("source_name")?, row.get("target_field_id")?);
            let (mapping, id, parent) = (row.get("mapping_id")?, row.get("column_id")?, row.get("parent_column")?);
            Ok(MappingRow { mapping, id, parent, name: MappedName { name, field, in_path, children: Vec::new() } })
        })
    }
}

/// Each mapping's top-level names, with their children.
pub(super) fn mappings(rows: Vec<MappingRow>) -> BTreeMap<i64, Vec<MappedName>> {
    let mut mappings = BTreeMap::<i64, Vec<MappedName>>::new();
    let mut children_of = HashMap::<(i64, i64), Vec<MappedName>>::default();
    // A child has a higher id than its parent. Going backwards, each name is whole before its parent takes it.
    for MappingRow { mapping, id, parent, mut name } in rows.into_iter().rev() {
        name.children = children_of.remove(&(mapping, id)).unwrap_or_default();
        name.children.reverse();
        match parent {
            Some(parent) => children_of.entry((mapping, parent)).or_default().push(name),
            None => mappings.entry(mapping).or_default().push(name),
        }
    }
    for names in mappings.values_mut() {
        names.reverse();
    }
    mappings
}
