//! Keeps a policy away from a partition's recent files.

use crate::model::{Candidate, Plan, Timestamp};
use crate::policy::contract::{Policy, plan_without};
use crate::policy::layout::Layout;

/// Takes only files whose newest rows were committed before `cutoff`.
pub struct OlderThan {
    pub policy: Box<dyn Policy>,
    pub cutoff: Timestamp,
}

impl OlderThan {
    fn plan_old_files(&self, files: &[Candidate], plan: impl Fn(&[Candidate]) -> Plan) -> Plan {
        let is_recent = |file: usize| files[file].last_written >= self.cutoff;
        let mut plan = plan_without(files, is_recent, plan);
        plan.leave((0..files.len()).filter(|&file| is_recent(file)), "it is newer than older_than");
        plan
    }
}

impl Policy for OlderThan {
    fn plan(&self, files: &[Candidate], now: Timestamp) -> Plan {
        self.plan_old_files(files, |view| self.policy.plan(view, now))
    }

    fn plan_minor(&self, files: &[Candidate], now: Timestamp) -> Plan {
        self.plan_old_files(files, |view| self.policy.plan_minor(view, now))
    }

    fn may_merge(&self, size: u64) -> bool {
        self.policy.may_merge(size)
    }

    fn layout(&self) -> Option<&Layout> {
        self.policy.layout()
    }
}
