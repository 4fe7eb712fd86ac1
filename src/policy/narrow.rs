//! Keeps a policy away from some files of a partition.

use super::Policy;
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
