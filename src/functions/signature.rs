//! The shapes that our functions have. Each takes the settings that are declared for it, beside its `own` arguments.

use super::arguments::{LAKE, SCOPE};
use crate::host::{Body, Columns, Function};
use crate::model::SETTINGS;

/// `name(lake, …)`.
pub fn on_lake(name: &'static str, own: &[&'static str], columns: Columns, run: Body) -> Function {
    let mut named = [&LAKE[..], own].concat();
    let settings = SETTINGS.iter().filter(|setting| setting.taken_by().any(|function| function == name));
    named.extend(settings.map(|setting| setting.name));
    Function { name, required: &["lake"], optional: &[], named, columns, run }
}

/// `name(lake [, table], …)`.
pub fn on_tables(name: &'static str, own: &[&'static str], columns: Columns, run: Body) -> Function {
    Function { optional: &["table_name"], ..on_lake(name, &[&SCOPE[..], own].concat(), columns, run) }
}
