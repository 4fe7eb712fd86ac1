//! Adds major compactions to a minor policy, where a minor one cannot do the job.

use super::narrow::plan_without;
use super::packing::pack;
use super::{Major, Policy};
use crate::model::{Candidate, Group, Kind, Plan, Timestamp};

/// A merge that the contract would break into this many outputs becomes a major compaction.
/// Fewer can wait for snapshot expiry, since a major shows in the change feed and keeps its inputs in storage.
const PILE: usize = 4;

pub struct WithMajor {
    pub minor: Box<dyn Policy>,
    pub major: Major,
}

impl WithMajor {
    /// The file as the minor policy would see it if nothing kept files apart, and due deletes were gone.
    fn freed(&self, file: &Candidate) -> Candidate {
        let mut freed = Candidate { era: 0, row_ids: None, pinned: false, ..file.clone() };
        if self.major.is_due(file) {
            freed.weight = file.weight_in(Kind::Major);
            freed.size = file.size.saturating_sub(file.weight - freed.weight);
        }
        freed
    }

    /// Makes a major compaction of a merge that the minor policy wants, if it takes one.
    fn escalate(&self, files: &[Candidate], group: Group) -> Option<Group> {
        let due = group.files.iter().filter(|&&file| self.major.is_due(&files[file])).count();
        let cause = if due > 0 {
            self.major.reason(due)
        } else if pack(files, group.files.iter().copied(), u64::MAX, Kind::Minor).len() >= PILE {
            "small files have piled up that only a major compaction may join, \
             because of updated rows, schema changes or deletion vectors"
                .into()
        } else {
            return None;
        };
        Some(Group { kind: Kind::Major, reason: format!("{cause}; {}", group.reason).into(), ..group })
    }
}

impl Policy for WithMajor {
    fn plan(&self, files: &[Candidate], now: Timestamp) -> Plan {
        let plain = |file: &Candidate| {
            !self.major.is_due(file) && !file.pinned && file.row_ids.is_none() && file.era == files[0].era
        };
        if files.iter().all(plain) {
            return self.minor.plan(files, now);
        }
        // The minor policy decides when joining is worth its bytes, so majors are as thrifty as it is.
        let freed: Vec<_> = files.iter().map(|file| self.freed(file)).collect();
        let wanted = self.minor.plan(&freed, now).groups;
        let mut majors: Vec<_> = wanted.into_iter().filter_map(|group| self.escalate(files, group)).collect();
        let mut taken = vec![false; files.len()];
        majors.iter().flat_map(|group| &group.files).for_each(|&file| taken[file] = true);

        let due: Vec<_> = (0..files.len()).filter(|&file| !taken[file] && self.major.is_due(&files[file])).collect();
        due.iter().for_each(|&file| taken[file] = true);
        let target = self.major.sizes.target;
        majors.extend(pack(files, due, target, Kind::Major).into_iter().map(|bin| {
            let reason = self.major.reason(bin.files.len()).into();
            Group { kind: Kind::Major, files: bin.files, target, reason }
        }));

        let mut plan = plan_without(self.minor.as_ref(), files, |file| taken[file], now);
        plan.groups.extend(majors);
        plan
    }

    fn may_merge(&self, size: u64) -> bool {
        self.minor.may_merge(size)
    }
}
