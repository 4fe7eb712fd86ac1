//! The form of planning that the driver is moving away from.

use super::planning::{Planning, TablePlan};
use super::table::plan_by;
use crate::compact::Compactor;
use crate::model::{DataFile, Partition, Result, Table};
use crate::policy::Policy;

pub struct OldPlanning<'a> {
    pub policy: &'a dyn Policy,
    pub admit: &'a dyn Fn(&Partition, &DataFile) -> bool,
    pub most_files: Option<u64>,
    pub explain: bool,
}

impl Compactor {
    pub fn plan(&self, table: &Table, old: &OldPlanning) -> Result<TablePlan> {
        let listing = self.catalog.list(table, self.cancel())?;
        let planning = Planning {
            admit: old.admit,
            most_files: old.most_files,
            explain: old.explain,
            keep_imported_files: self.options.keep_imported_files,
            minor_only: false,
            later_schemas: &[],
            bounds: &Default::default(),
            budget_bytes: None,
            budget_time: None,
        };
        plan_by(&self.rewriter, listing, old.policy, &planning)
    }
}
