//! The rows that say why the gate holds files back, and what to do.

use std::collections::BTreeMap;

use super::extent::Extent;
use super::report::{Report, Step, StepStatus};
use crate::catalog::{Obstacle, SomeFiles};
use crate::model::TableId;

pub const HELD: &str = "no_cleanup is set, so no file is removed";

#[derive(Default)]
pub struct HeldBack(BTreeMap<(Option<TableId>, Obstacle), SomeFiles>);

impl HeldBack {
    pub fn add(&mut self, table: Option<TableId>, obstacle: Obstacle, path: &str) {
        self.0.entry((table, obstacle)).or_default().add(path);
    }

    pub fn set(&mut self, table: Option<TableId>, obstacle: Obstacle, files: SomeFiles) {
        self.0.insert((table, obstacle), files);
    }

    /// One for each table and obstacle. Only a lost output is a failure.
    pub fn reports(self, step: Step, extent: &Extent) -> Vec<Report> {
        let mut reports = Vec::new();
        for ((table, obstacle), SomeFiles { count, example }) in self.0 {
            let status =
                if matches!(obstacle, Obstacle::LastCopy(_)) { StepStatus::Failed } else { StepStatus::Skipped };
            let reason = format!("keeps {count} file(s), such as '{example}': {}", explanation(step, obstacle));
            reports.push(Report::new(step, table.and_then(|table| extent.table(table)), status, reason));
        }
        reports
    }
}

fn explanation(step: Step, obstacle: Obstacle) -> String {
    match obstacle {
        Obstacle::Foreign if step == Step::Orphans => {
            "the lake did not write them, so they are no orphans; if nothing needs them, remove them yourself".into()
        }
        Obstacle::Foreign => "they were imported; keep_imported_files => false lets clean-up remove them".into(),
        Obstacle::RelativePath => {
            "they were imported by a relative path, which may mean other files from here; remove them yourself".into()
        }
        Obstacle::InUse => "a table still reads them, so there is nothing to do".into(),
        Obstacle::LastCopy(cause) => format!(
            "they may be the last copy of their rows, since an output that replaced them is lost; call \
             repair_lake, or restore {cause}"
        ),
        Obstacle::Held => "no_cleanup is set for their table or schema; store no_cleanup => false for it, or, if it \
                           was dropped, for a new one of its name"
            .into(),
    }
}
