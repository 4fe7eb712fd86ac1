//! What the driver tells planning, and what it gets back.

use std::time::Duration;

use crate::catalog::FileBounds;
use crate::model::{DataFile, Error, FileId, Outcome, Partition, Result, Settings, Table, Task, Timestamp};
use crate::policy::{ConfiguredPolicy, Policy};

/// A table with the policy that it is planned by.
pub struct Subject {
    pub table: Table,
    pub policy: Box<dyn Policy>,
    /// No group is cut down to fewer files.
    pub fewest_inputs: usize,
}

impl Subject {
    pub fn new(table: Table, policy: Box<dyn Policy>) -> Self {
        Self { table, policy, fewest_inputs: 2 }
    }
}

pub fn subject_of(table: Table, settings: &Settings) -> Result<Subject> {
    let chosen = policy_of(&table, settings)?;
    Ok(Subject { table, fewest_inputs: chosen.sizes.fewest_inputs(), policy: chosen.policy })
}

/// The policy that a table's settings describe. An error names the table.
pub fn policy_of(table: &Table, settings: &Settings) -> Result<ConfiguredPolicy> {
    ConfiguredPolicy::new(settings).map_err(|error| Error::Lake(format!("{error}, in the policy of {table}")))
}

pub struct Planning<'a> {
    /// When the round listed its tables.
    pub now: Timestamp,
    /// The policy sees only these files.
    pub admit: &'a dyn Fn(&Partition, &DataFile) -> bool,
    /// The most outputs.
    pub most_files: Option<u64>,
    /// Whether to give the reason for each file that is left alone, and to check the forecasts by trial.
    pub explain: bool,
    /// Whether to plan as if there were no major compactions.
    pub minor_only: bool,
    /// The `Error::LaterSchema`s of the call's earlier rounds. The files that they name are planned by their footers.
    pub later_schemas: &'a [Error],
    /// The bounds on the fields that `key_fields` names.
    pub bounds: &'a FileBounds,
    /// The bytes and the time that the whole call may take. Work that needs more is planned in steps.
    pub budget_bytes: Option<u64>,
    pub budget_time: Option<Duration>,
}

#[derive(Default)]
pub struct TablePlan {
    pub tasks: Vec<Task>,
    /// The files that could not be read, and with `explain` all others that are left alone.
    pub left: Vec<Outcome>,
    pub unreadable: Vec<FileId>,
    pub newest_file: FileId,
    /// Whether some partition will still have several small files, or outputs that may be small.
    pub may_leave_work: bool,
    /// Whether the tasks may be only a step towards what the policy wants, so that another round must follow.
    pub put_off: bool,
    /// From when on the passing of time alone may make more work due. `None` is never.
    pub look_again: Option<Timestamp>,
}
