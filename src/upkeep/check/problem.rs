//! One thing that is wrong, and what to do about it.

use crate::model::Table;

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

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub severity: Severity,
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
            schema: table.map(|table| table.schema.clone()),
            table: table.map(|table| table.name.clone()),
            path: None,
            what: what.into(),
            remedy: remedy.into(),
        }
    }

    pub fn at(self, path: &str) -> Self {
        Self { path: Some(path.into()), ..self }
    }
}
