//! What every policy answers.

use super::layout::Layout;
use crate::model::{Candidate, Kind, Plan, Timestamp};

/// Chooses the groups of files that are worth compacting.
pub trait Policy: Send + Sync {
    /// Plans one partition, whose live files come in the order of their insertion. It is called for every
    /// partition of every table, so it must take no more than about linear time.
    fn plan(&self, files: &[Candidate], now: Timestamp) -> Plan;

    /// Plans as if there were no major compactions. A call falls back to this when one has lost a race.
    fn plan_minor(&self, files: &[Candidate], now: Timestamp) -> Plan {
        let mut plan = self.plan(files, now);
        plan.keep_groups(|group| group.kind == Kind::Minor, "only a major compaction would take it");
        plan
    }

    /// Whether a file of this size counts as small, so that a merge may take it.
    fn may_merge(&self, size: u64) -> bool;

    /// The layout that the policy keeps, if it reorganizes. Only then are the candidates' key ranges filled in.
    fn layout(&self) -> Option<&Layout> {
        None
    }
}

/// Plans as if some files could not be taken, and does not mention them.
///
/// The policy still sees when they were written. Otherwise it would take a busy partition for a quiet one.
pub fn plan_without(
    files: &[Candidate],
    is_hidden: impl Fn(usize) -> bool,
    plan: impl Fn(&[Candidate]) -> Plan,
) -> Plan {
    let mut view = files.to_vec();
    for (position, file) in view.iter_mut().enumerate() {
        file.hidden |= is_hidden(position);
    }
    let mut plan = plan(&view);
    plan.left.retain(|&(position, _)| !is_hidden(position));
    plan
}
