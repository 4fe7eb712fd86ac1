//! `check_lake(lake [, table], …)`: a row for each problem. It changes nothing.

use super::{arguments, compaction, signature};
use crate::catalog::Access;
use crate::host::{Call, Columns, Function, Type, Value};
use crate::model::{PolicyOwner, Result};
use crate::upkeep::Extent;
use crate::upkeep::check::{self, Problem};

const COLUMNS: Columns = &[
    ("severity", Type::Text),
    ("schema_name", Type::Text),
    ("table_name", Type::Text),
    ("path", Type::Text),
    ("problem", Type::Text),
    ("remedy", Type::Text),
];

pub fn function() -> Function {
    signature::on_tables("check_lake", &[], COLUMNS, run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let compactor = compaction::open(call, Access::Read)?;
    let catalog = &compactor.catalog;
    let cancel = &call.cancel;
    let scope = arguments::scope(call)?;
    let extent = Extent::new(compactor.all_tables(&scope)?, scope.is_whole_lake());
    let settings = compactor.options.resolver.at(PolicyOwner::Lake);

    let mut problems = check::check_files(catalog, &compactor.rewriter, &extent, settings.deep)?;
    problems.extend(check::check_catalog_rows(catalog, &extent, cancel)?);
    problems.extend(check::check_orphans(catalog, &extent, settings.longest_transaction, cancel)?);
    problems.extend(check::check_pins(catalog, &extent, cancel)?);
    problems.extend(check::check_indexes(catalog, cancel)?);
    problems.sort_by_key(|problem| problem.severity);
    Ok(problems.into_iter().map(row).collect())
}

fn row(problem: Problem) -> Vec<Value> {
    let Problem { severity, schema, table, path, what, remedy, .. } = problem;
    vec![severity.name().into(), schema.into(), table.into(), path.into(), what.into(), remedy.into()]
}
