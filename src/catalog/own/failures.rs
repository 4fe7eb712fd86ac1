//! The last failure of each table's compaction, kept until a later call succeeds there.

use std::collections::BTreeMap;

use super::own_tables::OwnTable;
use crate::catalog::{Catalog, table_list};
use crate::model::{Cancel, Result, TableId, Timestamp};

const FAILURES: OwnTable = OwnTable {
    name: "lake_compactor_failure",
    steps: &["CREATE TABLE {lake}.lake_compactor_failure
              (table_id BIGINT PRIMARY KEY, failed_at BIGINT NOT NULL, reason VARCHAR NOT NULL)"],
};

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub at: Timestamp,
    pub reason: String,
}

impl Catalog {
    pub fn last_failures(&self, cancel: &Cancel) -> Result<BTreeMap<TableId, Failure>> {
        self.patiently(cancel, |_| self.read_failures())
    }

    /// Stores the reason for each table that has one, and clears the failure of each that has none.
    /// A lake on which nothing has ever failed is not written to.
    pub fn record_failures(&self, results: &BTreeMap<TableId, Option<String>>, cancel: &Cancel) -> Result<()> {
        if results.is_empty() {
            return Ok(());
        }
        self.patiently(cancel, |_| {
            let stored = self.read_failures()?;
            let outdated: Vec<_> = results.keys().copied().filter(|table| stored.contains_key(table)).collect();
            if !outdated.is_empty() {
                let sql = "DELETE FROM {lake}.lake_compactor_failure WHERE table_id IN $1";
                self.execute(sql, &[table_list(outdated)])?;
            }
            if results.values().any(Option::is_some) {
                self.prepare_own_table(&FAILURES)?;
            }
            for (table, reason) in results {
                let Some(reason) = reason else { continue };
                // A reason can quote damaged bytes, and no catalog's text holds a NUL.
                let reason = reason.replace('\0', "\\0");
                let sql = "INSERT INTO {lake}.lake_compactor_failure (table_id, failed_at, reason) VALUES ($1, $2, $3)";
                self.execute(sql, &[table.0.into(), Timestamp::now().0.into(), reason.into()])?;
            }
            Ok(())
        })
    }

    /// Replaces the reason of a table's failure at this time, unless a later one has taken its place.
    pub fn reword_failure(&self, table: TableId, at: Timestamp, reason: &str, cancel: &Cancel) -> Result<()> {
        let sql = "UPDATE {lake}.lake_compactor_failure SET reason = $3 WHERE table_id = $1 AND failed_at = $2";
        self.patiently(cancel, |_| self.execute(sql, &[table.0.into(), at.0.into(), reason.into()]))
    }

    fn read_failures(&self) -> Result<BTreeMap<TableId, Failure>> {
        let mut failures = BTreeMap::new();
        if self.has_own_table(&FAILURES)? {
            let sql = "SELECT table_id, failed_at, reason FROM {lake}.lake_compactor_failure";
            self.for_each(sql, &[], |row| {
                failures
                    .insert(row.get("table_id")?, Failure { at: row.get("failed_at")?, reason: row.get("reason")? });
                Ok(())
            })?;
        }
        Ok(failures)
    }
}
