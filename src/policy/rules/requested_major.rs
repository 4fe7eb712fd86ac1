//! The major compaction that is asked for by name: it drops every deleted row, and joins all small files.

use super::bin_pack::BinPack;
use crate::model::{Candidate, Group, Kind, Plan, Timestamp};
use crate::policy::contract::Policy;
use crate::policy::packing::pack;

/// The policy of a major request that was made by hand.
pub struct RequestedMajor {
    pub sizes: BinPack,
}

impl Policy for RequestedMajor {
    fn plan(&self, files: &[Candidate], _: Timestamp) -> Plan {
        let is_chosen = |file: &Candidate| (file.deleted > 0 && !file.hidden) || self.sizes.takes(file);
        let (chosen, mut left): (Vec<usize>, Vec<usize>) = (0..files.len()).partition(|&file| is_chosen(&files[file]));
        let target = self.sizes.target;
        let mut plan = Plan::default();
        for bin in pack(files, chosen, target, Kind::Major) {
            if bin.files.len() > 1 || files[bin.files[0]].deleted > 0 {
                plan.groups.push(Group::new(Kind::Major, bin.files, target, "a major compaction was requested"));
            } else {
                left.extend(bin.files);
            }
        }
        plan.leave(left, "it has no deleted rows, and no small file fits with it");
        plan
    }

    fn plan_minor(&self, files: &[Candidate], now: Timestamp) -> Plan {
        self.sizes.plan(files, now)
    }

    fn may_merge(&self, _: u64) -> bool {
        false
    }
}
