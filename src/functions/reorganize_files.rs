//! `reorganize_files(lake [, table], …)`: clusters, splits and repartitions files of any size.

use super::compaction::{self, CompactionArguments};
use super::{arguments, settings, signature};
use crate::compact::plan::{Keys, policy_of};
use crate::compact::{Compactor, Subject};
use crate::host::{Call, Function, Value};
use crate::model::{PolicySettings, Result, Table};
use crate::policy::Reorganize;
use crate::policy::layout::{Layout, Majors};

const OWN: [&str; 5] = ["cluster_by", "max_overlap", "major", "target_file_size", "partition"];

pub fn function() -> Function {
    let named = [&OWN[..], &compaction::CALL, &compaction::BUDGET, &compaction::EXECUTION].concat();
    signature::on_tables("reorganize_files", &named, compaction::COLUMNS, run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let stated = settings::policy(call)?;
    stated.validate()?;
    let given = CompactionArguments::read(call)?;
    let compactor = given.open(call)?;
    let tables = compactor.tables(&arguments::scope(call)?)?;
    if let Some(names) = &stated.cluster_by {
        check_keys(&compactor, &tables, names)?;
    }
    let stored = compactor.catalog.stored_policies(&call.cancel)?;
    let mut subjects = Vec::new();
    for table in tables {
        let layout = layout_of(&table, &stated, &stored.of(table.id))?;
        subjects.push(Subject { table, policy: Box::new(Reorganize { layout }), fewest_inputs: 2 });
    }
    let outcomes = compactor.run(&given.compaction(&subjects))?;
    compaction::rows(call, outcomes, given.raises)
}

/// Keys that do not fit a table are a mistake in the call, so they fail it before any table is changed.
fn check_keys(compactor: &Compactor, tables: &[Table], cluster_by: &[String]) -> Result<()> {
    // A table that cannot be listed gets its `failed` row when it is planned.
    for listing in compactor.catalog.list_tables(tables, compactor.cancel())?.into_iter().flatten() {
        Keys::of(&listing, Some(cluster_by))?;
    }
    Ok(())
}

fn layout_of(table: &Table, stated: &PolicySettings, stored: &PolicySettings) -> Result<Layout> {
    let target = match stated.target_file_size {
        Some(target) => target,
        None => policy_of(table, stored)?.sizes.target,
    };
    let in_force = stated.clone().over(stored);
    // A stored `major => true` is the default of every policy, and does not ask for more majors here.
    let majors = match (stated.major, in_force.major) {
        (Some(true), _) => Majors::WhereTheyGain,
        (_, Some(false)) => Majors::Never,
        _ => Majors::WhereNoMergeMay,
    };
    Ok(Layout::new(&in_force, target, majors))
}
