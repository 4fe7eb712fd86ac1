//! A table with the policy that it is planned by.

use crate::model::{Error, Result, Settings, Table};
use crate::policy::{ConfiguredPolicy, Policy};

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
