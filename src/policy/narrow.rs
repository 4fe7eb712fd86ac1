//! Keeps a policy away from some files of a partition.

use super::{Policy, worth};
use crate::model::{Candidate, Plan, Timestamp};

/// Takes only files whose newest rows were committed before `cutoff`.
pub struct OlderThan {
    pub policy: Box<dyn Policy>,
    pub cutoff: Timestamp,
}

impl Policy for OlderThan {
    fn plan(&self, files: &[Candidate], now: Timestamp) -> Plan {
        let recent = |file: usize| files[file].last_written >= self.cutoff;
        let mut plan = plan_without(self.policy.as_ref(), files, recent, now);
        plan.leave((0..files.len()).filter(|&file| recent(file)), "it is newer than older_than");
        plan
    }

    fn may_merge(&self, size: u64) -> bool {
        self.policy.may_merge(size)
    }
}

/// Cuts a group that would write more than `bytes` down to its smallest files. No call could afford it whole.
pub struct AtMost {
    pub policy: Box<dyn Policy>,
    pub bytes: u64,
    pub min_input_files: usize,
}

impl Policy for AtMost {
    fn plan(&self, files: &[Candidate], now: Timestamp) -> Plan {
        let mut plan = self.policy.plan(files, now);
        let mut cut = Vec::new();
        for group in plan.groups.iter_mut().filter(|group| worth::cost(files, group) > self.bytes) {
            group.files.sort_by_key(|&file| files[file].weight_in(group.kind));
            let mut bytes = files[group.files[0]].footer;
            let fits = |&&file: &&usize| {
                bytes += files[file].weight_in(group.kind);
                bytes <= self.bytes
            };
            let kept = group.files.iter().take_while(fits).count();
            if kept >= self.min_input_files.max(2) {
                cut.extend(group.files.drain(kept..));
            }
            group.files.sort_unstable();
        }
        plan.leave(cut, "it is due, but its group is larger than the call's budget");
        plan
    }

    fn may_merge(&self, size: u64) -> bool {
        self.policy.may_merge(size)
    }
}

/// A plan that does not mention the hidden files. The policy still sees when they were written, or it would take
/// a busy partition for a quiet one.
pub fn plan_without(policy: &dyn Policy, files: &[Candidate], hidden: impl Fn(usize) -> bool, now: Timestamp) -> Plan {
    let mut view = files.to_vec();
    for (_, file) in view.iter_mut().enumerate().filter(|&(position, _)| hidden(position)) {
        // No policy takes a file that is beyond every size and has no deletes.
        (file.size, file.deleted) = (u64::MAX, 0);
    }
    let mut plan = policy.plan(&view, now);
    plan.left.retain(|&(file, _)| !hidden(file));
    plan
}
