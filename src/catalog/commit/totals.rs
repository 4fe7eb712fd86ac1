//! A table's own statistics, which DuckLake subtracts from when a DELETE drops a file.

use std::collections::BTreeSet;

use super::batch::{Batch, Change};
use crate::catalog::{Catalog, Statement, table_list};
use crate::model::{Result, TableId};

/// It sums the files anew, and so also mends a total that another compactor has left wrong. A table without live
/// files gets its zero from the second SELECT.
const SET_SIZES: &str = "
    UPDATE {lake}.ducklake_table_stats AS stats SET file_size_bytes = live.bytes
    FROM (SELECT table_id, sum(file_size_bytes) AS bytes
          FROM (SELECT table_id, file_size_bytes FROM {lake}.ducklake_data_file
                WHERE end_snapshot IS NULL AND table_id IN $1
                UNION ALL SELECT table_id, 0 FROM $1 AS ids(table_id)) AS files
          GROUP BY table_id) AS live
    WHERE stats.table_id = live.table_id";

impl Catalog {
    /// Makes writers of these tables retry until this transaction has ended, instead of overtaking it.
    /// `update_totals` puts the value right. It must change here, since DuckDB skips an update that changes nothing.
    pub(super) fn hold_totals(&self, batch: &Batch) -> Result<()> {
        let sql = "UPDATE {lake}.ducklake_table_stats SET file_size_bytes = file_size_bytes + 1 WHERE table_id IN $1";
        self.execute(sql, &[table_list(batch.tables())])
    }

    /// The statements to run once the inputs have left or ended.
    ///
    /// `record_count` is never lowered. DuckLake answers `min` and `max` from the table's bounds while it equals the
    /// count of live rows, and those bounds still cover the rows that we have dropped.
    pub(super) fn update_totals(&self, batch: &Batch) -> Vec<Statement> {
        let mut statements = vec![set_sizes(batch.tables())];
        let mut with_dropped_rows = BTreeSet::new();
        for Change { task, rewritten } in batch.changes {
            if rewritten.rows() < task.input_rows() || task.history.expires_rows() {
                with_dropped_rows.insert(task.table().id);
            }
            // The DELETE that emptied an input has subtracted its rows. They come back as deleted rows of an output,
            // and the DELETE that drops that output will subtract them again.
            let emptied = task.rewritten_files().filter(|input| input.deletes.emptied.is_some());
            let returning_rows: u64 = emptied.map(|input| input.rows).sum();
            if returning_rows > 0 {
                let sql = "UPDATE {lake}.ducklake_table_stats SET record_count = record_count + $2 WHERE table_id = $1";
                statements.push(Statement::new(sql, [task.table().id.0.into(), returning_rows.into()]));
            }
        }
        if !with_dropped_rows.is_empty() {
            statements.extend(self.bounds_become_inexact(with_dropped_rows));
        }
        statements
    }

    /// For tables that lose rows, one of which may have been the only one that held a bound.
    pub(in crate::catalog) fn bounds_become_inexact(
        &self,
        tables: impl IntoIterator<Item = TableId>,
    ) -> Vec<Statement> {
        if !self.version().has_column("ducklake_table_column_stats", "min_is_exact") {
            return Vec::new();
        }
        let tables = table_list(tables);
        let clear = |flag| {
            let sql = format!(
                "UPDATE {{lake}}.ducklake_table_column_stats SET {flag} = false WHERE table_id IN $1 AND {flag}::BOOLEAN"
            );
            Statement::new(sql, [tables.clone()])
        };
        vec![clear("min_is_exact"), clear("max_is_exact")]
    }
}

pub(in crate::catalog) fn set_sizes(tables: impl IntoIterator<Item = TableId>) -> Statement {
    Statement::new(SET_SIZES, [table_list(tables)])
}
