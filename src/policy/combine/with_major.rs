//! Adds major compactions to a minor policy, where a minor one cannot do the job.

use crate::model::{Candidate, Group, Kind, Plan, Timestamp};
use crate::policy::contract::{Policy, plan_without};
use crate::policy::layout::Layout;
use crate::policy::packing::pack;
use crate::policy::rules::Major;

/// A merge that history would break into this many parts becomes a major compaction.
/// Fewer can wait for snapshot expiry, since a major shows in the change feed and keeps its inputs in storage.
const TOO_MANY_PARTS: usize = 4;

const PILED_UP: &str = "small files have piled up that only a major compaction may join, \
                        because of updated rows, schema changes or deletion vectors";

/// A minor policy, with major compactions for deletes and for files that no merge may join.
pub struct WithMajor {
    pub minor: Box<dyn Policy>,
    pub major: Major,
}

impl WithMajor {
    /// Whether any file has due deletes, or is kept apart from others.
    fn may_need_a_major(&self, files: &[Candidate]) -> bool {
        let is_kept_apart = |file: &Candidate| file.unmergeable || file.row_ids.is_some() || file.era != files[0].era;
        files.iter().any(|file| self.major.is_due(file) || is_kept_apart(file))
    }

    /// The file as the minor policy would see it if nothing kept files apart, and due deletes were gone.
    fn freed(&self, file: &Candidate) -> Candidate {
        let mut freed = Candidate { era: 0, row_ids: None, unmergeable: false, ..file.clone() };
        if self.major.is_due(file) {
            freed.weight = file.weight_in(Kind::Major);
            freed.size = file.size.saturating_sub(file.weight - freed.weight);
        }
        freed
    }

    /// Why a merge that the minor policy wants must be a major compaction, if it must.
    fn cause_of_a_major(&self, files: &[Candidate], group: &Group) -> Option<String> {
        let due = group.files.iter().filter(|&&file| self.major.is_due(&files[file])).count();
        if due > 0 {
            return Some(self.major.reason(due));
        }
        let parts = pack(files, group.files.iter().copied(), u64::MAX, Kind::Minor).len();
        if parts >= TOO_MANY_PARTS {
            return Some(PILED_UP.into());
        }
        None
    }
}

impl Policy for WithMajor {
    fn plan(&self, files: &[Candidate], now: Timestamp) -> Plan {
        if !self.may_need_a_major(files) {
            return self.minor.plan(files, now);
        }
        let mut majors = Vec::new();
        let mut taken = vec![false; files.len()];

        // The minor policy decides when joining is worth its bytes, so majors are as thrifty as it is.
        let freed: Vec<Candidate> = files.iter().map(|file| self.freed(file)).collect();
        for group in self.minor.plan(&freed, now).groups {
            let Some(cause) = self.cause_of_a_major(files, &group) else { continue };
            for &file in &group.files {
                taken[file] = true;
            }
            let reason = format!("{cause}; {}", group.reason).into();
            majors.push(Group { kind: Kind::Major, reason, ..group });
        }

        let target = self.major.sizes.target;
        let due: Vec<usize> =
            (0..files.len()).filter(|&file| !taken[file] && self.major.is_due(&files[file])).collect();
        for bin in pack(files, due, target, Kind::Major) {
            for &file in &bin.files {
                taken[file] = true;
            }
            let reason = self.major.reason(bin.files.len());
            majors.push(Group::new(Kind::Major, bin.files, target, reason));
        }

        let mut plan = plan_without(files, |file| taken[file], |view| self.minor.plan(view, now));
        plan.groups.extend(majors);
        plan
    }

    fn plan_minor(&self, files: &[Candidate], now: Timestamp) -> Plan {
        self.minor.plan_minor(files, now)
    }

    fn may_merge(&self, size: u64) -> bool {
        self.minor.may_merge(size)
    }

    fn layout(&self) -> Option<&Layout> {
        self.minor.layout()
    }
}
