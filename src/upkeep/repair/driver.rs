//! Checks, mends and checks again, since one fault can hide another: nothing is known of the bounds of a lost file.

use std::collections::{BTreeMap, BTreeSet};

use super::files::FileRepair;
use super::result::Repair;
use super::rows;
use crate::compact::Compactor;
use crate::model::{Result, Table, TableId};
use crate::upkeep::check::{self, Fault, Problem};
use crate::upkeep::extent::Extent;
use crate::upkeep::report::StepStatus;

/// How often a table is mended and checked. Each kind of fault takes one pass, and seldom a second.
const MOST_PASSES: usize = 12;

#[derive(Clone, Copy, Debug, Default)]
pub struct RepairSettings {
    pub deep: bool,
    pub drop_unreadable: bool,
    pub dry_run: bool,
}

/// The kinds of fault in a table, in the order in which they are mended.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Pass {
    DataFiles,
    DeleteFiles,
    DoubledDeletes,
    FileBounds,
    TableBounds,
    Rest,
}

impl Pass {
    fn of(problem: &Problem) -> Self {
        match problem.fault {
            Fault::DataFile(_) => Self::DataFiles,
            Fault::DeleteFile(_) => Self::DeleteFiles,
            Fault::DoubledDeletes(_) => Self::DoubledDeletes,
            Fault::FileBounds(..) => Self::FileBounds,
            Fault::TableBounds { .. } => Self::TableBounds,
            Fault::Dangling(_) | Fault::Other => Self::Rest,
        }
    }
}

/// A row for each problem of the catalog's rows, the files and the pins. Orphans are left to their own step.
pub fn run(compactor: &Compactor, extent: &Extent, settings: RepairSettings) -> Result<Vec<Repair>> {
    let (catalog, cancel) = (&compactor.catalog, compactor.cancel());
    let mut repairs = rows::delete_dangling(compactor, extent, settings.drop_unreadable, settings.dry_run)?;
    let mut by_table = BTreeMap::<Option<TableId>, Vec<Problem>>::new();
    for problem in check::check_files(catalog, &compactor.rewriter, extent, settings.deep)? {
        by_table.entry(problem.table_id).or_default().push(problem);
    }
    for table in &extent.tables {
        if let Some(problems) = by_table.remove(&Some(table.id)) {
            repairs.extend(repair_table(compactor, table, problems, settings)?);
        }
    }
    repairs.extend(check::check_pins(catalog, extent, cancel)?.into_iter().map(Repair::left));
    Ok(repairs)
}

fn repair_table(
    compactor: &Compactor,
    table: &Table,
    mut problems: Vec<Problem>,
    settings: RepairSettings,
) -> Result<Vec<Repair>> {
    let mut repairs = Vec::new();
    // Those that a later check finds again, and that have their row.
    let mut settled = BTreeSet::new();
    for _ in 0..MOST_PASSES {
        let Some(pass) = problems.iter().map(Pass::of).min() else { break };
        let due: Vec<Problem> = problems.extract_if(.., |problem| Pass::of(problem) == pass).collect();
        let done = match mend(compactor, table, pass, due.clone(), settings) {
            Ok(done) => done,
            Err(error) => {
                let failed = |problem| Repair::left(problem).after(Err(error.clone()));
                due.into_iter().map(failed).collect::<Result<_>>()?
            }
        };
        let remains = done.iter().filter(|repair| repair.status != StepStatus::Repaired);
        settled.extend(remains.map(|repair| (repair.problem.path.clone(), repair.problem.what.clone())));
        if done.iter().any(|repair| repair.status.has_changed_the_lake()) {
            let extent = Extent::new(vec![table.clone()], false);
            problems = check::check_files(&compactor.catalog, &compactor.rewriter, &extent, settings.deep)?;
            problems.retain(|problem| !settled.contains(&(problem.path.clone(), problem.what.clone())));
        }
        repairs.extend(done);
    }
    let comes_back = |problem| Repair::new(problem, StepStatus::Failed, "it came back each time that it was mended");
    repairs.extend(problems.into_iter().map(comes_back));

    // A compaction's failure on one of these files has ended with it.
    let (catalog, cancel) = (&compactor.catalog, compactor.cancel());
    if let Some(failure) = catalog.last_failures(cancel)?.get(&table.id) {
        let mended = repairs.iter().filter(|repair| repair.status.has_changed_the_lake());
        if mended.filter_map(|repair| repair.problem.path.as_ref()).any(|path| failure.reason.contains(path)) {
            catalog.record_failures(&BTreeMap::from([(table.id, None)]), cancel)?;
        }
    }
    Ok(repairs)
}

fn mend(
    compactor: &Compactor,
    table: &Table,
    pass: Pass,
    problems: Vec<Problem>,
    RepairSettings { drop_unreadable, dry_run, .. }: RepairSettings,
) -> Result<Vec<Repair>> {
    match pass {
        Pass::DataFiles | Pass::DeleteFiles => {
            let (listing, files) = compactor.catalog.list_with_all_files(table, compactor.cancel())?;
            FileRepair::new(compactor, &listing, files, drop_unreadable, dry_run).mend(problems)
        }
        Pass::DoubledDeletes => rows::record_deletes_once(compactor, table, problems, dry_run),
        Pass::FileBounds | Pass::TableBounds => rows::correct_bounds(compactor, table, problems, dry_run),
        Pass::Rest => Ok(problems.into_iter().map(Repair::left).collect()),
    }
}
