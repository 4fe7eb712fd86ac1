//! One thing that is wrong, and what to do about it.

use crate::catalog::DanglingRows;
use crate::model::{FileId, SnapshotId, Statistics, Table, TableId};

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Queries fail, or give wrong answers.
    Error,
    /// Space is wasted, or the check could not be sure.
    Warning,
    Advice,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Advice => "advice",
        }
    }
}

/// What a repair needs to know of a problem.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// It is missing or damaged, or the catalog has its sizes or its count wrong.
    DataFile(FileId),
    DeleteFile(FileId),
    /// Of this data file.
    DoubledDeletes(FileId),
    /// With the right statistics.
    FileBounds(FileId, Statistics),
    TableBounds {
        /// They cover all that was found in the column.
        found: Statistics,
        /// The snapshot up to which that is all of the table, if none of its rows was passed over.
        whole_at: Option<SnapshotId>,
    },
    Dangling(DanglingRows),
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub severity: Severity,
    pub fault: Fault,
    pub table_id: Option<TableId>,
    pub schema: Option<String>,
    pub table: Option<String>,
    pub path: Option<String>,
    pub what: String,
    pub remedy: String,
}

impl Problem {
    pub fn new(severity: Severity, table: Option<&Table>, what: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            severity,
            fault: Fault::Other,
            table_id: table.map(|table| table.id),
            schema: table.map(|table| table.schema.clone()),
            table: table.map(|table| table.name.clone()),
            path: None,
            what: what.into(),
            remedy: remedy.into(),
        }
    }

    pub fn of(self, fault: Fault) -> Self {
        Self { fault, ..self }
    }

    pub fn at(self, path: &str) -> Self {
        Self { path: Some(path.into()), ..self }
    }
}
