//! Rows and deletes that are small enough for DuckLake to keep in the catalog, where they stay until a flush.

use std::collections::{BTreeMap, BTreeSet};

use crate::catalog::Catalog;
use crate::catalog::connect::{InlinedColumns, Statement, union_all};
use crate::catalog::read::files::inlined_deletes_table;
use crate::host::{Row, Value};
use crate::model::{Cancel, InlinedRows, Result, SnapshotId, Table, TableId, sql};

/// PostgreSQL takes a lock for each table that a transaction reads, and by default has room for about 6,000.
const TABLES_PER_TRANSACTION: usize = 1000;

/// What one table has inlined.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Inlined {
    /// Deleted ones included.
    pub rows: u64,
    /// Deletes of rows that are in data files.
    pub deletes: u64,
    /// The earliest delete, be it of an inlined row or of a row in a file.
    pub first_delete: Option<SnapshotId>,
}

/// The inlined rows that one commit deletes.
const ROWS_PER_COMMIT: usize = 10_000;

impl Catalog {
    /// Deletes those of these rows that nothing has deleted, updated or flushed since, and gives their count. As in a
    /// compaction's commit, the snapshot aborts open DELETEs and no INSERT.
    pub fn expire_inlined_rows(&self, table: &Table, rows: &InlinedRows, cancel: &Cancel) -> Result<u64> {
        let InlinedColumns { row_id, begin_snapshot, end_snapshot } = self.version().inlined_columns();
        let name = sql::identifier(&rows.versions.catalog_table);
        let condition = format!("{row_id} IN $1 AND {begin_snapshot} <= $2 AND {end_snapshot} IS NULL");
        let changes = format!("rewrite_delete:{0},inline_flush:{0}", table.id);
        let message = format!("Delete the expired rows of {table}");
        let mut deleted = 0;
        for some in rows.row_ids.chunks(ROWS_PER_COMMIT) {
            deleted += self.commit_small(&changes, &message, 0, cancel, |snapshot| {
                let ids = Value::List(some.iter().map(|&id| id.into()).collect());
                let parameters = [ids, rows.versions.seen_at.0.into(), snapshot.id.0.into()];
                let sql = format!("SELECT count(*) AS live FROM {{lake}}.{name} WHERE {condition}");
                let live: Vec<u64> = self.query(&sql, &parameters, |row| row.get("live"))?;
                let update = format!("UPDATE {{lake}}.{name} SET {end_snapshot} = $3 WHERE {condition}");
                self.change_inlined_rows(&[Statement::new(update, parameters)])?;
                self.execute_all(&self.bounds_become_inexact([table.id]))?;
                Ok(live.iter().sum::<u64>())
            })?;
        }
        Ok(deleted)
    }

    /// A table with nothing inlined has no entry.
    pub fn inlined(&self, tables: &[Table], cancel: &Cancel) -> Result<BTreeMap<TableId, Inlined>> {
        let mut inlined = BTreeMap::new();
        for part in tables.chunks(TABLES_PER_TRANSACTION) {
            let ids = part.iter().map(|table| table.id).collect();
            inlined.extend(self.patiently(cancel, |_| self.read_inlined(&ids))?);
        }
        Ok(inlined)
    }

    pub(super) fn read_inlined(&self, tables: &BTreeSet<TableId>) -> Result<BTreeMap<TableId, Inlined>> {
        let mut inlined = BTreeMap::<TableId, Inlined>::new();
        let selects = self.selects_of_inlined(tables)?;
        let mut add = |row: Row| {
            let sum = inlined.entry(row.get("table_id")?).or_default();
            sum.rows += row.get::<u64>("inlined_rows")?;
            sum.deletes += row.get::<u64>("deletes")?;
            let first_delete: Option<SnapshotId> = row.get("first_delete")?;
            sum.first_delete = sum.first_delete.into_iter().chain(first_delete).min();
            Ok(())
        };
        for share in selects.chunks(self.most_alike_selects(usize::MAX)) {
            self.for_each(&union_all(share), &[], &mut add)?;
        }
        inlined.retain(|_, sum| sum.rows + sum.deletes > 0);
        Ok(inlined)
    }

    /// One SELECT for each catalog table that holds inlined rows or deletes of these tables.
    fn selects_of_inlined(&self, tables: &BTreeSet<TableId>) -> Result<Vec<String>> {
        let mut selects = BTreeMap::new();
        let end_snapshot = self.version().inlined_columns().end_snapshot;
        self.for_each("SELECT table_id, table_name FROM {lake}.ducklake_inlined_data_tables", &[], |row| {
            let table: TableId = row.get("table_id")?;
            let name: String = row.get("table_name")?;
            if tables.contains(&table) {
                let select = format!(
                    "SELECT {table}::BIGINT AS table_id, count(*) AS inlined_rows, 0::BIGINT AS deletes,
                            min({end_snapshot}) AS first_delete FROM {{lake}}.{}",
                    sql::identifier(&name)
                );
                selects.insert(name, select);
            }
            Ok(())
        })?;
        for &table in tables {
            let name = inlined_deletes_table(table);
            // No flush takes the deletes of a file that has ended. They leave with it, or DuckLake's expiry leaves them.
            let select = format!(
                "SELECT {table}::BIGINT AS table_id, 0::BIGINT AS inlined_rows, count(*) AS deletes,
                        min(d.begin_snapshot) AS first_delete
                 FROM {{lake}}.{name} d JOIN {{lake}}.ducklake_data_file f ON f.data_file_id = d.file_id
                 WHERE f.end_snapshot IS NULL"
            );
            selects.insert(name, select);
        }
        let names: Vec<String> = selects.keys().cloned().collect();
        let existing = self.existing_tables(&names)?;
        selects.retain(|name, _| existing.contains(name));
        Ok(selects.into_values().collect())
    }
}
