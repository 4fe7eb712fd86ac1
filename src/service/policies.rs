//! The policies that requests are carried out by.

use crate::compact::{Subject, policy_of};
use crate::model::{Kind, Result, Settings, Table, Work};
use crate::policy::{Policy, RequestedMajor, WithThreshold};
use crate::upkeep::purge;

/// The policy by which the initiator finds work due in a table.
pub fn due(table: &Table, settings: &Settings) -> Result<WithThreshold> {
    let chosen = policy_of(table, &purge::for_compaction(settings.clone()))?;
    Ok(WithThreshold { chosen, small_file_threshold: settings.small_file_threshold })
}

pub(super) fn due_subject(table: &Table, settings: &Settings) -> Result<Subject> {
    let policy = due(table, settings)?;
    Ok(Subject { table: table.clone(), fewest_inputs: policy.chosen.sizes.fewest_inputs(), policy: Box::new(policy) })
}

/// The initiator's request gets all that the policy finds due by now, as in `compact_lake`. One made by hand takes
/// only its sizes from the stored policy, and waits for nothing.
pub(super) fn subject_of_work(work: &Work, table: &Table, settings: &Settings) -> Result<Subject> {
    if work.merges_only {
        return due_subject(table, &Settings { major: false, purge: false, ..settings.clone() });
    }
    if work.due.is_some() {
        return due_subject(table, settings);
    }
    let sizes = policy_of(table, settings)?.sizes;
    let fewest_inputs = sizes.fewest_inputs();
    let policy: Box<dyn Policy> = match work.kind {
        Kind::Minor => Box::new(sizes),
        Kind::Major => Box::new(RequestedMajor { sizes }),
    };
    Ok(Subject { table: table.clone(), policy, fewest_inputs })
}
