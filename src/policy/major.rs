//! Major compaction: files with many deleted rows are written anew, together with their small neighbours.

use super::packing::pack;
use super::{BinPack, Policy};
use crate::model::{Candidate, Group, Kind, Plan, Timestamp};

#[derive(Clone, Debug, PartialEq)]
pub struct Major {
    /// The share of deleted rows at which a file is rewritten.
    pub delete_threshold: f64,
    /// The target size, and which neighbours count as small.
    pub sizes: BinPack,
}

impl Major {
    pub const DEFAULT_THRESHOLD: f64 = 0.2;

    pub fn is_due(&self, file: &Candidate) -> bool {
        file.deleted > 0 && file.deleted_share() >= self.delete_threshold
    }

    pub(super) fn reason(&self, due: usize) -> String {
        format!("deleted rows reach delete_threshold ({}) in {due} file(s)", self.delete_threshold)
    }
}

impl Policy for Major {
    fn plan(&self, files: &[Candidate], _: Timestamp) -> Plan {
        let mut plan = Plan::default();
        let (chosen, mut left): (Vec<_>, Vec<_>) =
            (0..files.len()).partition(|&file| self.is_due(&files[file]) || self.sizes.may_merge(files[file].size));
        for bin in pack(files, chosen, self.sizes.target, Kind::Major) {
            let due = bin.files.iter().filter(|&&file| self.is_due(&files[file])).count();
            let kept_apart = bin.files.len() > 1
                && bin.files.iter().any(|&file| files[file].pinned || files[file].era != files[bin.files[0]].era);
            let reason = match (due, bin.files.len() - due) {
                // Every file reaches a threshold of zero, but only these gain by it.
                (0, _) if kept_apart && self.delete_threshold == 0.0 => {
                    "a schema change keeps these small files from merging".into()
                }
                (0, _) => {
                    left.extend(bin.files);
                    continue;
                }
                (_, 0) => self.reason(due),
                (_, small) => format!("{}, and {small} small neighbour(s) fit in", self.reason(due)),
            };
            let target = self.sizes.target;
            plan.groups.push(Group { kind: Kind::Major, files: bin.files, target, reason: reason.into() });
        }
        let (clean, dirty): (Vec<_>, Vec<_>) = left.into_iter().partition(|&file| files[file].deleted == 0);
        plan.leave(clean, "it has no deleted rows");
        plan.leave(dirty, format!("its share of deleted rows is under delete_threshold ({})", self.delete_threshold));
        plan
    }

    fn may_merge(&self, _: u64) -> bool {
        false
    }
}
