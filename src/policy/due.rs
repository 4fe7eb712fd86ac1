//! What the initiator queues: a policy, with a threshold on the count of small files.

use super::{Chosen, Policy};
use crate::model::{Candidate, Group, Kind, Plan, Timestamp};

pub struct Due {
    pub chosen: Chosen,
    pub small_file_threshold: Option<u64>,
    /// Whether groups of just one kind are wanted.
    pub only: Option<Kind>,
}

impl Policy for Due {
    fn plan(&self, files: &[Candidate], now: Timestamp) -> Plan {
        let Chosen { policy, sizes, major, .. } = &self.chosen;
        let mut plan = policy.plan(files, now);
        let small = files.iter().filter(|file| sizes.may_merge(file.size)).count() as u64;
        match self.small_file_threshold {
            Some(threshold) if small < threshold => {
                let for_deletes = |group: &Group| group.files.iter().any(|&file| major.is_due(&files[file]));
                keep(
                    &mut plan,
                    |group| group.kind == Kind::Major && for_deletes(group),
                    "the partition has fewer small files than small_file_threshold",
                );
            }
            // The policy would wait for more files, and the user has said how many are enough.
            Some(threshold) if plan.groups.is_empty() => {
                let mut all = sizes.plan(files, now);
                // Files that no merge would take must not make every new one due.
                let taken = all.groups.iter().map(|group| group.files.len() as u64).sum::<u64>();
                if taken >= threshold {
                    let reason = format!("{taken} small files reach small_file_threshold ({threshold})");
                    all.groups.iter_mut().for_each(|group| group.reason = reason.as_str().into());
                    plan = all;
                }
            }
            _ => {}
        }
        keep(&mut plan, |group| self.only.is_none_or(|kind| kind == group.kind), "it is another request's");
        plan
    }

    fn may_merge(&self, size: u64) -> bool {
        self.chosen.policy.may_merge(size) || self.chosen.sizes.may_merge(size)
    }
}

fn keep(plan: &mut Plan, wanted: impl Fn(&Group) -> bool, otherwise: &str) {
    let left: Vec<_> = plan.groups.extract_if(.., |group| !wanted(group)).flat_map(|group| group.files).collect();
    plan.leave(left, otherwise);
}
