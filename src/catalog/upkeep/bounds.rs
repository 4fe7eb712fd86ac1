//! A table's bounds: the least and the greatest value of each column. DuckLake only ever widens them.

use std::collections::{BTreeMap, BTreeSet};

use crate::catalog::Catalog;
use crate::host::Row;
use crate::model::{Cancel, ColumnType, FieldId, FileId, Result, TableId, Timestamp};

/// What a row of statistics says of a column's values. `None` is unknown, or that there are no values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ColumnBounds {
    pub min: Option<String>,
    pub max: Option<String>,
    pub has_nan: Option<bool>,
    /// The box around a column's geometries, or the bounds of a variant's shredded fields, as JSON.
    pub extra: Option<String>,
}

/// What the catalog says of one column in one data file.
#[derive(Clone, Debug, PartialEq)]
pub struct FileEvidence {
    pub file: FileId,
    /// `None` where the file has no statistics for the column.
    pub bounds: Option<ColumnBounds>,
    /// Those that are not NULL.
    pub values: Option<u64>,
    pub nulls: Option<u64>,
    /// Whether the file was written before the column was added, and so reads as its default.
    pub predates_column: bool,
}

/// What the catalog says of one column, for the table and for each data file that a retained snapshot may read.
#[derive(Clone, Debug, PartialEq)]
pub struct ColumnEvidence {
    pub field: FieldId,
    pub name: String,
    pub kind: ColumnType,
    pub default: Option<String>,
    pub is_dropped: bool,
    /// `None` where the table has no statistics for the column.
    pub table: Option<ColumnBounds>,
    pub table_has_null: Option<bool>,
    pub files: Vec<FileEvidence>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tightening {
    /// So many columns have new bounds.
    Done(usize),
    /// Inlined rows have no statistics of their own, so the table must be flushed first.
    HasInlinedRows,
}

impl Catalog {
    /// The tables with a bound that none of their files has, so that it may be a deleted value.
    pub fn tables_with_loose_bounds(&self, cancel: &Cancel) -> Result<BTreeSet<TableId>> {
        let sql = "SELECT DISTINCT table_id FROM (
                       SELECT t.table_id FROM {lake}.ducklake_table_column_stats t
                       LEFT JOIN {lake}.ducklake_file_column_stats f USING (table_id, column_id)
                       GROUP BY t.table_id, t.column_id, t.min_value, t.max_value, t.extra_stats
                       HAVING t.extra_stats IS NOT NULL
                           OR t.min_value IS NOT NULL AND count(CASE WHEN f.min_value = t.min_value THEN 1 END) = 0
                           OR t.max_value IS NOT NULL AND count(CASE WHEN f.max_value = t.max_value THEN 1 END) = 0) loose";
        let tables = self.patiently(cancel, |_| self.query(sql, &[], |row| row.get("table_id")))?;
        Ok(tables.into_iter().collect())
    }

    pub fn column_evidence(&self, table: TableId, cancel: &Cancel) -> Result<Vec<ColumnEvidence>> {
        self.patiently(cancel, |_| self.read_column_evidence(table))
    }

    /// Replaces a table's bounds by what `tighten` makes of them. That takes a snapshot: other connections cache the
    /// bounds by its `next_file_id`, and a writer would otherwise write the old ones back.
    pub fn tighten_bounds(
        &self,
        table: TableId,
        cancel: &Cancel,
        mut tighten: impl FnMut(&[ColumnEvidence]) -> Result<BTreeMap<FieldId, ColumnBounds>>,
    ) -> Result<Tightening> {
        self.patiently(cancel, |_| {
            self.check_version_unchanged()?;
            let latest = self.latest_snapshot()?;
            if self.read_inlined(&BTreeSet::from([table]))?.values().any(|inlined| inlined.rows > 0) {
                return Ok(Tightening::HasInlinedRows);
            }
            let changed = tighten(&self.read_column_evidence(table)?)?;
            if changed.is_empty() {
                return Ok(Tightening::Done(0));
            }
            let snapshot = latest.successor(latest.next_file_id + 1, Timestamp::now());
            self.insert_snapshot(snapshot)?;
            let message = "narrowed the table's bounds to the values that it retains";
            self.describe_snapshot(snapshot.id, &format!("merge_adjacent:{table}"), message)?;
            for (field, bounds) in &changed {
                self.write_bounds(table, *field, bounds)?;
            }
            Ok(Tightening::Done(changed.len()))
        })
    }

    /// What the table's own statistics say of a column, and whether it has a NULL.
    pub fn table_bounds(&self, table: TableId, field: FieldId) -> Result<Option<(ColumnBounds, Option<bool>)>> {
        let sql = "SELECT min_value, max_value, contains_nan, extra_stats, contains_null
                   FROM {lake}.ducklake_table_column_stats WHERE table_id = $1 AND column_id = $2";
        let read = |row: Row| Ok((read_bounds(row)?, row.get("contains_null")?));
        Ok(self.query(sql, &[table.0.into(), field.0.into()], read)?.pop())
    }

    /// Further assignments for an UPDATE of bounds. A bound may be cut short, or belong to a deleted row.
    pub(super) fn as_inexact(&self, catalog_table: &str) -> &'static str {
        let has_flags = self.version().has_column(catalog_table, "min_is_exact");
        if has_flags { ", min_is_exact = false, max_is_exact = false" } else { "" }
    }

    pub(super) fn write_bounds(&self, table: TableId, field: FieldId, bounds: &ColumnBounds) -> Result<()> {
        let sql = format!(
            "UPDATE {{lake}}.ducklake_table_column_stats SET min_value = $3, max_value = $4, extra_stats = $5{}
             WHERE table_id = $1 AND column_id = $2",
            self.as_inexact("ducklake_table_column_stats")
        );
        let ColumnBounds { min, max, extra, .. } = bounds.clone();
        self.execute(&sql, &[table.0.into(), field.0.into(), min.into(), max.into(), extra.into()])
    }

    fn read_column_evidence(&self, table: TableId) -> Result<Vec<ColumnEvidence>> {
        let parameters = [table.0.into()];
        let mut columns = BTreeMap::<FieldId, ColumnEvidence>::new();
        // A later version of a column replaces an earlier one.
        let sql = "SELECT column_id, c.column_name, c.column_type, c.initial_default,
                          c.end_snapshot IS NOT NULL AS has_ended, t.table_id IS NOT NULL AS has_bounds,
                          t.min_value, t.max_value, t.contains_nan, t.extra_stats, t.contains_null
                   FROM {lake}.ducklake_column c
                   LEFT JOIN (SELECT * FROM {lake}.ducklake_table_column_stats WHERE table_id = $1) t USING (column_id)
                   WHERE c.table_id = $1 AND lower(c.column_type) NOT IN ('struct', 'list', 'map')
                   ORDER BY c.begin_snapshot, c.end_snapshot NULLS LAST";
        self.for_each(sql, &parameters, |row| {
            let column = ColumnEvidence {
                field: row.get("column_id")?,
                name: row.get("column_name")?,
                kind: ColumnType::parse(row.get("column_type")?),
                default: row.get("initial_default")?,
                is_dropped: row.get("has_ended")?,
                table: row.get::<bool>("has_bounds")?.then_some(read_bounds(row)?),
                table_has_null: row.get("contains_null")?,
                files: Vec::new(),
            };
            columns.insert(column.field, column);
            Ok(())
        })?;
        let sql = "SELECT c.column_id, f.data_file_id, s.table_id IS NOT NULL AS has_bounds,
                          s.min_value, s.max_value, s.contains_nan, s.extra_stats, s.value_count, s.null_count,
                          coalesce(f.partial_max, f.begin_snapshot) < c.added AS predates_column
                   FROM {lake}.ducklake_data_file f
                   CROSS JOIN (SELECT column_id, min(begin_snapshot) AS added FROM {lake}.ducklake_column
                               WHERE table_id = $1 GROUP BY column_id) c
                   LEFT JOIN (SELECT * FROM {lake}.ducklake_file_column_stats WHERE table_id = $1) s
                          ON s.data_file_id = f.data_file_id AND s.column_id = c.column_id
                   WHERE f.table_id = $1";
        self.for_each(sql, &parameters, |row| {
            if let Some(column) = columns.get_mut(&row.get("column_id")?) {
                column.files.push(FileEvidence {
                    file: row.get("data_file_id")?,
                    bounds: row.get::<bool>("has_bounds")?.then_some(read_bounds(row)?),
                    values: row.get("value_count")?,
                    nulls: row.get("null_count")?,
                    predates_column: row.get("predates_column")?,
                });
            }
            Ok(())
        })?;
        Ok(columns.into_values().collect())
    }
}

fn read_bounds(row: Row) -> Result<ColumnBounds> {
    Ok(ColumnBounds {
        min: row.get("min_value")?,
        max: row.get("max_value")?,
        has_nan: row.get("contains_nan")?,
        extra: row.get("extra_stats")?,
    })
}
