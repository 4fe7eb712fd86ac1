//! The two shapes that functions on a lake have.

use super::arguments::{LAKE, SCOPE};
use crate::host::{Body, Columns, Function};

/// `name(lake, …)`.
pub fn on_lake(name: &'static str, named: &[&'static str], columns: Columns, run: Body) -> Function {
    Function { name, required: &["lake"], optional: &[], named: [&LAKE[..], named].concat(), columns, run }
}

/// `name(lake [, table], …)`.
pub fn on_tables(name: &'static str, named: &[&'static str], columns: Columns, run: Body) -> Function {
    Function { optional: &["table_name"], ..on_lake(name, &[&SCOPE[..], named].concat(), columns, run) }
}
