//! Deletes the inlined rows that an expiry leaves unused.

use crate::catalog::{Catalog, InlinedColumns, Statement, union_all};
use crate::model::{Cancel, Result, SnapshotId, sql};

/// PostgreSQL takes a lock for each table that a transaction reads, and by default has room for about 6,400.
const INLINED_TABLES_PER_TRANSACTION: usize = 500;

impl Catalog {
    /// Deletes the inlined rows that ended before `limit`, and that no snapshot reads or has in its change feed.
    /// Their tables stay, since other readers cache them.
    pub fn delete_unused_inlined_rows(&self, limit: SnapshotId, cancel: &Cancel) -> Result<()> {
        let InlinedColumns { begin_snapshot, end_snapshot, .. } = self.version().inlined_columns();
        let deletion_from = |table: &str| {
            let sql = format!(
                "DELETE FROM {{lake}}.{} AS inlined WHERE inlined.{end_snapshot} < {limit} AND NOT EXISTS (
                     SELECT 1 FROM {{lake}}.ducklake_snapshot s WHERE s.snapshot_id < {limit}
                     AND s.snapshot_id BETWEEN inlined.{begin_snapshot} AND inlined.{end_snapshot})",
                sql::identifier(table)
            );
            Statement::new(sql, [])
        };
        let sql = "SELECT table_name FROM {lake}.ducklake_inlined_data_tables";
        let tables: Vec<String> = self.patiently(cancel, |_| self.query(sql, &[], |row| row.get("table_name")))?;
        for tables in tables.chunks(self.most_alike_selects(INLINED_TABLES_PER_TRANSACTION)) {
            cancel.check()?;
            for table in self.patiently(cancel, |_| self.with_rows_that_ended_before(limit, tables))? {
                self.with_retention_locked(cancel, || {
                    if self.has_table(&table)? { self.change_inlined_rows(&[deletion_from(&table)]) } else { Ok(()) }
                })?;
            }
        }
        Ok(())
    }

    fn with_rows_that_ended_before(&self, limit: SnapshotId, inlined_tables: &[String]) -> Result<Vec<String>> {
        let end_snapshot = self.version().inlined_columns().end_snapshot;
        let mut selects = Vec::new();
        for table in self.existing_tables(inlined_tables)? {
            let (name, table) = (sql::text(&table), sql::identifier(&table));
            selects.push(format!("SELECT {name} AS name FROM {{lake}}.{table} HAVING min({end_snapshot}) < {limit}"));
        }
        if selects.is_empty() {
            return Ok(Vec::new());
        }
        self.query(&union_all(&selects), &[], |row| row.get("name"))
    }
}
