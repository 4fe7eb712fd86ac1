//! A table with the policy that it is planned by.

use crate::model::size::MIB;
use crate::model::{Error, PolicySettings, Result, Table};
use crate::policy::{Chosen, Policy};

/// DuckLake's default.
const DEFAULT_TARGET: u64 = 512 * MIB;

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

pub fn subject_of(table: Table, settings: &PolicySettings) -> Result<Subject> {
    let chosen = policy_of(&table, settings)?;
    Ok(Subject { table, fewest_inputs: chosen.sizes.fewest_inputs(), policy: chosen.policy })
}

/// The policy that settings describe, with the table's DuckLake options where they are silent.
pub fn policy_of(table: &Table, settings: &PolicySettings) -> Result<Chosen> {
    Chosen::new(settings, target_of(table), table.number("rewrite_delete_threshold"))
        .map_err(|error| Error::Lake(format!("{error}, in the policy of {table}")))
}

pub fn target_of(table: &Table) -> u64 {
    table.number("target_file_size").filter(|&target| target > 0).unwrap_or(DEFAULT_TARGET)
}
