//! The policies that requests are carried out by.

use crate::compact::{Subject, policy_of};
use crate::model::{Kind, PolicySettings, Result, Table, Work};
use crate::policy::{Due, Policy, Thorough};
use crate::upkeep::purge;

pub fn due(table: &Table, settings: &PolicySettings, only: Option<Kind>) -> Result<Due> {
    let chosen = policy_of(table, &purge::for_compaction(settings.clone()))?;
    Ok(Due { chosen, small_file_threshold: settings.small_file_threshold, only })
}

pub(super) fn due_subject(table: &Table, settings: &PolicySettings, only: Option<Kind>) -> Result<Subject> {
    let policy = due(table, settings, only)?;
    Ok(Subject { table: table.clone(), fewest_inputs: policy.chosen.sizes.fewest_inputs(), policy: Box::new(policy) })
}

/// A request made by hand takes only its sizes from the stored policy, and waits for nothing.
pub(super) fn subject_of_work(work: &Work, table: &Table, settings: &PolicySettings) -> Result<Subject> {
    if work.due.is_some() {
        return due_subject(table, settings, Some(work.kind));
    }
    let sizes = policy_of(table, settings)?.sizes;
    let fewest_inputs = sizes.fewest_inputs();
    let policy: Box<dyn Policy> = match work.kind {
        Kind::Minor => Box::new(sizes),
        Kind::Major => Box::new(Thorough { sizes }),
    };
    Ok(Subject { table: table.clone(), policy, fewest_inputs })
}

/// For the merge that takes the place of a major compaction which has given way.
pub(super) fn subject_without_majors(table: &Table, settings: &PolicySettings) -> Result<Subject> {
    let settings = PolicySettings { major: Some(false), purge: None, ..settings.clone() };
    due_subject(table, &settings, Some(Kind::Minor))
}
