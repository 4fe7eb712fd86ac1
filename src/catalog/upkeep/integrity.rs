//! Catalog rows that refer to a row which is not there. The catalog has no foreign keys to prevent them.

use crate::catalog::Catalog;
use crate::model::{Cancel, Result, TableId, sql};

/// A column whose values must be found in the column of that name in another catalog table.
struct Reference {
    from: &'static str,
    column: &'static str,
    to: &'static str,
    /// Whether readers lose rows, or fail, where it is broken.
    is_read: bool,
}

const REFERENCES: [Reference; 10] = [
    Reference { from: "ducklake_table", column: "schema_id", to: "ducklake_schema", is_read: true },
    Reference { from: "ducklake_data_file", column: "table_id", to: "ducklake_table", is_read: true },
    Reference { from: "ducklake_data_file", column: "mapping_id", to: "ducklake_column_mapping", is_read: true },
    Reference { from: "ducklake_data_file", column: "partition_id", to: "ducklake_partition_info", is_read: false },
    // `count(*)` subtracts a delete file's rows without looking for its data file.
    Reference { from: "ducklake_delete_file", column: "data_file_id", to: "ducklake_data_file", is_read: true },
    Reference { from: "ducklake_file_column_stats", column: "data_file_id", to: "ducklake_data_file", is_read: false },
    Reference { from: "ducklake_file_variant_stats", column: "data_file_id", to: "ducklake_data_file", is_read: false },
    Reference {
        from: "ducklake_file_partition_value",
        column: "data_file_id",
        to: "ducklake_data_file",
        is_read: false,
    },
    Reference { from: "ducklake_column", column: "table_id", to: "ducklake_table", is_read: false },
    Reference { from: "ducklake_table_column_stats", column: "table_id", to: "ducklake_table", is_read: false },
];

/// The rows of one lake table that break one reference.
#[derive(Clone, Debug, PartialEq)]
pub struct DanglingRows {
    pub table: Option<TableId>,
    /// The catalog table that holds them.
    pub held_in: String,
    pub rows: u64,
    /// What they name, such as `a data_file_id that ducklake_data_file lacks`.
    pub missing: String,
    pub is_read: bool,
}

impl Catalog {
    pub fn dangling_rows(&self, cancel: &Cancel) -> Result<Vec<DanglingRows>> {
        self.patiently(cancel, |_| {
            let mut found = Vec::new();
            for reference in &REFERENCES {
                found.extend(self.rows_that_break(reference)?);
            }
            found.extend(self.missing_inlined_tables()?);
            Ok(found)
        })
    }

    fn rows_that_break(&self, reference: &Reference) -> Result<Vec<DanglingRows>> {
        let Reference { from, column, to, is_read } = *reference;
        // DuckLake's expiry removes a dropped schema before an ended row of a table that was in it.
        let relevant = if from == "ducklake_table" { "r.end_snapshot IS NULL" } else { "true" };
        let sql = format!(
            "SELECT r.table_id, count(*) FROM {{lake}}.{from} r WHERE r.{column} IS NOT NULL AND {relevant}
             AND NOT EXISTS (SELECT 1 FROM {{lake}}.{to} t WHERE t.{column} = r.{column}) GROUP BY r.table_id ORDER BY 1"
        );
        self.query(&sql, &[], |mut row| {
            let missing = format!("a {column} that {to} lacks");
            Ok(DanglingRows { table: row.next()?, held_in: from.into(), rows: row.next()?, missing, is_read })
        })
    }

    fn missing_inlined_tables(&self) -> Result<Vec<DanglingRows>> {
        let sql = "SELECT table_id, table_name FROM {lake}.ducklake_inlined_data_tables";
        let listed: Vec<(Option<TableId>, String)> = self.query(sql, &[], |mut row| Ok((row.next()?, row.next()?)))?;
        let names: Vec<String> = listed.iter().map(|(_, name)| name.clone()).collect();
        let existing = self.existing_tables(&names)?;
        let mut found = Vec::new();
        for (table, name) in listed {
            if !existing.contains(&name) {
                let missing = format!("the table {}, which the catalog lacks", sql::identifier(&name));
                let held_in = "ducklake_inlined_data_tables".into();
                found.push(DanglingRows { table, held_in, rows: 1, missing, is_read: true });
            }
        }
        Ok(found)
    }
}
