//! `compaction_policies(lake [, table])`: the stored settings of the lake and of its tables.

use super::{arguments, settings, signature};
use crate::catalog::Access;
use crate::host::{Call, Function, Value};
use crate::model::{PolicySettings, Result};

pub fn function() -> Function {
    signature::on_tables("compaction_policies", &[], settings::COLUMNS, run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let catalog = arguments::catalog(call, Access::Read)?;
    let mut stored = catalog.stored_policies(&call.cancel)?;
    let mut rows = Vec::new();
    if stored.lake != PolicySettings::default() {
        rows.push(settings::row(None, stored.lake));
    }
    for table in catalog.tables(&arguments::scope(call)?, &call.cancel)? {
        if let Some(own) = stored.tables.remove(&table.id) {
            rows.push(settings::row(Some(&table), own));
        }
    }
    Ok(rows)
}
