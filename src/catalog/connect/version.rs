//! All that differs between the versions of DuckLake's catalog. To add a version, add it to `TESTED` and its new columns
//! to `ADDED_COLUMNS`, and make `Version::named` say which of them the older versions lack.

use crate::model::{Error, Result};

const FIRST: &str = "1.0";
/// The pre-releases of 1.1 all have this name, and gained its columns one by one.
const PRE_RELEASE: &str = "1.1-dev1";
const TESTED: [&str; 3] = [FIRST, PRE_RELEASE, "1.1"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct AddedColumn {
    pub table: &'static str,
    pub name: &'static str,
}

/// The columns that 1.1 has and 1.0 lacks.
const ADDED_COLUMNS: [AddedColumn; 7] = [
    AddedColumn { table: "ducklake_data_file", name: "row_group_count" },
    AddedColumn { table: "ducklake_delete_file", name: "row_group_count" },
    AddedColumn { table: "ducklake_file_column_stats", name: "min_is_exact" },
    AddedColumn { table: "ducklake_file_column_stats", name: "max_is_exact" },
    AddedColumn { table: "ducklake_table_column_stats", name: "min_is_exact" },
    AddedColumn { table: "ducklake_table_column_stats", name: "max_is_exact" },
    AddedColumn { table: "ducklake_schema", name: "parent_schema_id" },
];

/// The names of DuckLake's own columns in a table of inlined rows. A table of inlined deletes has the same names in
/// every version.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InlinedColumns {
    pub row_id: &'static str,
    pub begin_snapshot: &'static str,
    pub end_snapshot: &'static str,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    name: &'static str,
    lacking: Vec<AddedColumn>,
}

impl Version {
    /// The oldest tested version, whose columns every catalog has.
    pub(super) fn first() -> Self {
        Self { name: FIRST, lacking: ADDED_COLUMNS.into() }
    }

    /// Refuses a version that has not been tested. `exists` is asked only where the name does not tell the columns.
    pub(super) fn named(name: &str, lake: &str, exists: impl Fn(AddedColumn) -> Result<bool>) -> Result<Self> {
        let Some(name) = TESTED.into_iter().find(|tested| *tested == name) else {
            let tested = TESTED.join(", ");
            return Err(Error::Lake(format!(
                "lake '{lake}' has catalog version {name}, and this release is tested only with {tested}"
            )));
        };
        let mut lacking = Vec::new();
        for column in ADDED_COLUMNS {
            if name == FIRST || (name == PRE_RELEASE && !exists(column)?) {
                lacking.push(column);
            }
        }
        Ok(Self { name, lacking })
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    /// False only for a column that a later version adds.
    pub fn has_column(&self, table: &str, column: &str) -> bool {
        !self.lacking.iter().any(|lacking| lacking.table == table && lacking.name == column)
    }

    /// For a SELECT list: the column, or NULL under its name where this version lacks it.
    pub(in crate::catalog) fn column_or_null(&self, table: &str, column: &str) -> String {
        if self.has_column(table, column) { column.into() } else { format!("NULL::BIGINT AS {column}") }
    }

    /// The columns that this version has and the first one lacks.
    pub(super) fn added_columns(&self) -> Vec<AddedColumn> {
        ADDED_COLUMNS.into_iter().filter(|column| !self.lacking.contains(column)).collect()
    }

    /// Whether DuckLake for DuckDB 1.5 can write to the lake. With deletion vectors on, its next DELETE on a file dates
    /// all of the file's deletes alike, where later writers keep their snapshots.
    pub fn has_writers_that_flatten_deletes(&self) -> bool {
        self.name == FIRST
    }

    pub fn inlined_columns(&self) -> InlinedColumns {
        if self.name == FIRST {
            return InlinedColumns { row_id: "row_id", begin_snapshot: "begin_snapshot", end_snapshot: "end_snapshot" };
        }
        InlinedColumns {
            row_id: "_ducklake_row_id",
            begin_snapshot: "_ducklake_begin_snapshot",
            end_snapshot: "_ducklake_end_snapshot",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pre_release_is_asked_for_its_columns() {
        let has_row_groups_only = |column: AddedColumn| Ok(column.name == "row_group_count");
        let added = |name| Version::named(name, "lake", has_row_groups_only).unwrap().added_columns().len();
        assert_eq!(["1.0", "1.1-dev1", "1.1"].map(added), [0, 2, 7]);
    }

    #[test]
    fn other_versions_are_refused_by_name() {
        for name in ["0.4", "1.1-dev2", "1.10", "1.2"] {
            let error = Version::named(name, "lake", |_| Ok(true)).unwrap_err();
            assert!(error.to_string().contains(&format!("has catalog version {name},")));
        }
    }
}
