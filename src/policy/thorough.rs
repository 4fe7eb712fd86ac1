//! The major compaction that is asked for by name: it drops every deleted row, and joins all small files.

use super::packing::pack;
use super::{BinPack, Policy};
use crate::model::{Candidate, Group, Kind, Plan, Timestamp};

pub struct Thorough {
    pub sizes: BinPack,
}

impl Policy for Thorough {
    fn plan(&self, files: &[Candidate], _: Timestamp) -> Plan {
        let (mut plan, target) = (Plan::default(), self.sizes.target);
        let (chosen, mut left): (Vec<_>, Vec<_>) =
            (0..files.len()).partition(|&file| files[file].deleted > 0 || self.sizes.may_merge(files[file].size));
        for bin in pack(files, chosen, target, Kind::Major) {
            if bin.files.len() > 1 || bin.files.iter().any(|&file| files[file].deleted > 0) {
                let reason = "a major compaction was requested".into();
                plan.groups.push(Group { kind: Kind::Major, files: bin.files, target, reason });
            } else {
                left.extend(bin.files);
            }
        }
        plan.leave(left, "it has no deleted rows, and no small file fits with it");
        plan
    }

    fn may_merge(&self, _: u64) -> bool {
        false
    }
}
