//! `reorganize_files(lake [, table], …)`: clusters, splits and repartitions files of any size.

use super::{arguments, compaction};
use crate::catalog::Access;
use crate::compact::plan::{Keys, policy_of};
use crate::compact::{Compactor, Subject};
use crate::host::{Call, Function, Value};
use crate::model::{PolicyOwner, Resolver, Result, Table};
use crate::policy::Reorganize;
use crate::policy::layout::{Layout, Majors};

pub fn function() -> Function {
    compaction::function("reorganize_files", run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let compactor = compaction::open(call, Access::Write)?;
    let resolver = &compactor.options.resolver;
    let tables = compactor.tables(&arguments::scope(call)?)?;
    if let Some(names) = &resolver.arguments.cluster_by {
        check_keys(&compactor, &tables, names)?;
    }
    let mut subjects = Vec::new();
    for table in tables {
        let layout = layout_of(&table, resolver)?;
        subjects.push(Subject::new(table, Box::new(Reorganize { layout })));
    }
    compaction::run(call, &compactor, &subjects)
}

/// Keys that do not fit a table are a mistake in the call, so they fail it before any table is changed.
fn check_keys(compactor: &Compactor, tables: &[Table], cluster_by: &[String]) -> Result<()> {
    // A table that cannot be listed gets its `failed` row when it is planned.
    for listing in compactor.catalog.list_tables(tables, compactor.cancel())?.into_iter().flatten() {
        Keys::of(&listing, Some(cluster_by))?;
    }
    Ok(())
}

fn layout_of(table: &Table, resolver: &Resolver) -> Result<Layout> {
    let settings = resolver.of(table);
    let target = match resolver.arguments.target_file_size {
        Some(target) => target,
        // A tiered policy has a target of its own.
        None => policy_of(table, &settings)?.sizes.target,
    };
    let majors = match resolver.stated_for(PolicyOwner::Table(table.id)).major {
        Some(true) => Majors::WhereTheyGain,
        Some(false) => Majors::Never,
        None => Majors::WhereNoMergeMay,
    };
    Ok(Layout::new(&settings, target, majors))
}
