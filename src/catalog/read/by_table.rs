//! The rows of one query about many tables, sorted out by table.

use foldhash::HashMap;

use crate::catalog::connect::{Catalog, table_list};
use crate::host::Row;
use crate::model::{Result, TableId};

/// A row that cannot be read fails its own table, and no other.
pub(super) struct ByTable<T>(HashMap<TableId, Result<Vec<T>>>);

impl<T> Default for ByTable<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T> ByTable<T> {
    /// Removes a table's rows. They are in the query's order.
    pub fn take(&mut self, table: TableId) -> Result<Vec<T>> {
        self.0.remove(&table).unwrap_or(Ok(Vec::new()))
    }

    /// Adds the rows of other tables.
    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// The tables that have a row of some kind.
    pub fn tables_with(&self, wanted: impl Fn(&T) -> bool) -> Vec<TableId> {
        let has_one = |rows: &Result<Vec<T>>| rows.as_ref().is_ok_and(|rows| rows.iter().any(&wanted));
        self.0.iter().filter(|(_, rows)| has_one(rows)).map(|(table, _)| *table).collect()
    }
}

impl Catalog {
    /// Runs a query that gives a `table_id`, and whose `$1` is the list of `tables`. Without tables, no query is made.
    pub(super) fn by_table<T>(
        &self,
        template: &str,
        tables: &[TableId],
        mut read: impl FnMut(TableId, Row) -> Result<T>,
    ) -> Result<ByTable<T>> {
        let mut found = ByTable::default();
        if tables.is_empty() {
            return Ok(found);
        }
        self.for_each(template, &[table_list(tables.iter().copied())], |row| {
            let table = row.get("table_id")?;
            let entry = found.0.entry(table).or_insert(Ok(Vec::new()));
            if let Ok(rows) = entry {
                match read(table, row) {
                    Ok(value) => rows.push(value),
                    Err(error) => *entry = Err(error),
                }
            }
            Ok(())
        })?;
        Ok(found)
    }
}
