//! What the initiator queues: a policy, with a threshold on the count of small files.

use super::chosen::Chosen;
use crate::model::{Candidate, Group, Kind, Plan, Reason, Timestamp};
use crate::policy::contract::Policy;
use crate::policy::layout::Layout;

pub struct Due {
    pub chosen: Chosen,
    pub small_file_threshold: Option<u64>,
}

impl Due {
    fn apply_threshold(&self, files: &[Candidate], now: Timestamp, mut plan: Plan) -> Plan {
        let Some(threshold) = self.small_file_threshold else { return plan };
        let small_files = files.iter().filter(|file| self.chosen.sizes.takes(file)).count() as u64;
        if small_files < threshold {
            let reason = "the partition has fewer small files than small_file_threshold";
            plan.keep_groups(|group| group.reorganizes || self.is_for_deletes(files, group), reason);
            return plan;
        }
        if !plan.groups.is_empty() {
            return plan;
        }
        // The policy would wait for more files, and the user has said how many are enough. Only the files that a
        // merge would take are counted, or those that none takes would make every new file due.
        let mut eager = self.chosen.sizes.plan(files, now);
        let taken = eager.files_in_groups().count() as u64;
        if taken < threshold {
            return plan;
        }
        let reason = Reason::from(format!("{taken} small files reach small_file_threshold ({threshold})"));
        for group in &mut eager.groups {
            group.reason = reason.clone();
        }
        eager
    }

    fn is_for_deletes(&self, files: &[Candidate], group: &Group) -> bool {
        group.kind == Kind::Major && group.files.iter().any(|&file| self.chosen.major.is_due(&files[file]))
    }
}

impl Policy for Due {
    fn plan(&self, files: &[Candidate], now: Timestamp) -> Plan {
        self.apply_threshold(files, now, self.chosen.policy.plan(files, now))
    }

    fn plan_minor(&self, files: &[Candidate], now: Timestamp) -> Plan {
        self.apply_threshold(files, now, self.chosen.policy.plan_minor(files, now))
    }

    fn may_merge(&self, size: u64) -> bool {
        self.chosen.policy.may_merge(size) || self.chosen.sizes.may_merge(size)
    }

    fn layout(&self) -> Option<&Layout> {
        self.chosen.policy.layout()
    }
}
