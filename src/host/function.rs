//! A SQL function of ours: a Rust function from arguments to rows.

use super::call::Call;
use super::output::Columns;
use super::value::Value;
use crate::model::{Error, Result};

pub type Body = fn(&Call) -> Result<Vec<Vec<Value>>>;

/// Every argument takes any type, so that the function itself can say what is wrong with one.
pub struct Function {
    pub name: &'static str,
    pub required: &'static [&'static str],
    /// The names of further positional arguments, which may be left out.
    pub optional: &'static [&'static str],
    pub named: Vec<&'static str>,
    pub columns: Columns,
    /// Called once for each execution, and never by EXPLAIN, DESCRIBE or PREPARE.
    pub run: Body,
}

impl Function {
    pub(super) fn execute(&self, call: &Call) -> Result<Vec<Vec<Value>>> {
        match call.until_stopped(|| (self.run)(call)) {
            // Given a row, DuckDB raises its own interrupt error before anyone sees the row.
            Err(Error::Interrupted) if call.is_interrupted() => Ok(vec![vec![Value::Null; self.columns.len()]]),
            result => result,
        }
    }
}
