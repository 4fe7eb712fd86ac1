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
    removal: Removal,
}

/// What it means to delete dangling rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Removal {
    Harmless,
    /// They lead to rows of a table, which a backup of the catalog could bring back.
    GivesUpRows,
    /// What they lack must be restored.
    Wrong,
}

const fn reference(from: &'static str, column: &'static str, to: &'static str) -> Reference {
    Reference { from, column, to, is_read: false, removal: Removal::Harmless }
}

impl Reference {
    const fn read(self) -> Self {
        Self { is_read: true, ..self }
    }

    const fn removal(self, removal: Removal) -> Self {
        Self { removal, ..self }
    }

    /// Holds for the rows `r` that break it.
    fn condition(&self) -> String {
        let Self { from, column, to, .. } = self;
        // DuckLake's expiry removes a dropped schema before an ended row of a table that was in it.
        let relevant = if *from == "ducklake_table" { "r.end_snapshot IS NULL" } else { "true" };
        format!(
            "r.{column} IS NOT NULL AND {relevant}
             AND NOT EXISTS (SELECT 1 FROM {{lake}}.{to} t WHERE t.{column} = r.{column})"
        )
    }
}

const REFERENCES: [Reference; 10] = [
    reference("ducklake_table", "schema_id", "ducklake_schema").read().removal(Removal::Wrong),
    reference("ducklake_data_file", "table_id", "ducklake_table").read().removal(Removal::GivesUpRows),
    reference("ducklake_data_file", "mapping_id", "ducklake_column_mapping").read().removal(Removal::Wrong),
    reference("ducklake_data_file", "partition_id", "ducklake_partition_info").removal(Removal::Wrong),
    // `count(*)` subtracts a delete file's rows without looking for its data file.
    reference("ducklake_delete_file", "data_file_id", "ducklake_data_file").read(),
    reference("ducklake_file_column_stats", "data_file_id", "ducklake_data_file"),
    reference("ducklake_file_variant_stats", "data_file_id", "ducklake_data_file"),
    reference("ducklake_file_partition_value", "data_file_id", "ducklake_data_file"),
    reference("ducklake_column", "table_id", "ducklake_table"),
    reference("ducklake_table_column_stats", "table_id", "ducklake_table"),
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
    pub removal: Removal,
    /// Holds for them as `r`, given `$2`.
    condition: String,
    name: Option<String>,
}

impl Catalog {
    pub fn delete_dangling_rows(&self, rows: &DanglingRows, cancel: &Cancel) -> Result<()> {
        let DanglingRows { table, held_in, condition, name, .. } = rows;
        let sql =
            format!("DELETE FROM {{lake}}.{held_in} AS r WHERE r.table_id IS NOT DISTINCT FROM $1 AND {condition}");
        let parameters = [table.map(|table| table.0).into(), name.clone().into()];
        self.patiently(cancel, |_| self.execute(&sql, &parameters))
    }

    pub fn dangling_rows(&self, cancel: &Cancel) -> Result<Vec<DanglingRows>> {
        self.patiently(cancel, |_| {
            let mut found = Vec::new();
            for reference in &REFERENCES {
                found.extend(self.rows_that_break(reference)?);
            }
            found.extend(self.missing_inlined_tables()?);
            // The rows of a table that has lost its own catalog row cannot be read again without its columns.
            let sql = "SELECT table_id FROM {lake}.ducklake_data_file
                       UNION SELECT table_id FROM {lake}.ducklake_inlined_data_tables EXCEPT SELECT table_id FROM {lake}.ducklake_table";
            let with_rows: Vec<Option<TableId>> = self.query(sql, &[], |row| row.get("table_id"))?;
            for rows in found.iter_mut().filter(|rows| rows.removal == Removal::Harmless && with_rows.contains(&rows.table)) {
                rows.removal = Removal::GivesUpRows;
            }
            Ok(found)
        })
    }

    fn rows_that_break(&self, reference: &Reference) -> Result<Vec<DanglingRows>> {
        let Reference { from, column, to, is_read, removal } = *reference;
        let condition = reference.condition();
        let sql = format!(
            "SELECT r.table_id, count(*) AS row_count FROM {{lake}}.{from} r
             WHERE {condition} GROUP BY 1 ORDER BY 1"
        );
        self.query(&sql, &[], |row| {
            Ok(DanglingRows {
                table: row.get("table_id")?,
                held_in: from.into(),
                rows: row.get("row_count")?,
                missing: format!("a {column} that {to} lacks"),
                is_read,
                removal,
                condition: condition.clone(),
                name: None,
            })
        })
    }

    fn missing_inlined_tables(&self) -> Result<Vec<DanglingRows>> {
        let sql = "SELECT table_id, table_name FROM {lake}.ducklake_inlined_data_tables";
        let listed: Vec<(Option<TableId>, String)> =
            self.query(sql, &[], |row| Ok((row.get("table_id")?, row.get("table_name")?)))?;
        let names: Vec<String> = listed.iter().map(|(_, name)| name.clone()).collect();
        let existing = self.existing_tables(&names)?;
        let mut found = Vec::new();
        for (table, name) in listed {
            if !existing.contains(&name) {
                found.push(DanglingRows {
                    table,
                    held_in: "ducklake_inlined_data_tables".into(),
                    rows: 1,
                    missing: format!("the table {}, which the catalog lacks", sql::identifier(&name)),
                    is_read: true,
                    removal: Removal::GivesUpRows,
                    condition: "r.table_name = $2".into(),
                    name: Some(name),
                });
            }
        }
        Ok(found)
    }
}
