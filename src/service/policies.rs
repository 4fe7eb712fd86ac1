//! The policies that requests are carried out by.

use crate::compact::policy_of;
use crate::model::{Kind, PolicySettings, Result, Table, Work};
use crate::policy::{Due, Policy, Thorough};

pub fn due(table: &Table, settings: &PolicySettings, only: Option<Kind>) -> Result<Due> {
    Ok(Due { chosen: policy_of(table, settings)?, small_file_threshold: settings.small_file_threshold, only })
}

/// A request made by hand takes only its sizes from the stored policy, and waits for nothing.
pub fn of(work: &Work, table: &Table, settings: &PolicySettings) -> Result<Box<dyn Policy>> {
    Ok(match (&work.due, work.kind) {
        (Some(_), kind) => Box::new(due(table, settings, Some(kind))?),
        (None, Kind::Minor) => Box::new(policy_of(table, settings)?.sizes),
        (None, Kind::Major) => Box::new(Thorough { sizes: policy_of(table, settings)?.sizes }),
    })
}
