//! The policies that requests are carried out by.

use crate::compact::policy_of;
use crate::model::{Candidate, Group, Kind, Plan, PolicySettings, Result, Table, Timestamp, Work};
use crate::policy::{Chosen, Major, Policy, Thorough};

/// The stored policy, with the initiator's threshold on the count of small files.
pub struct Due {
    chosen: Chosen,
    small_file_threshold: Option<u64>,
    /// Whether groups of just one kind are wanted.
    only: Option<Kind>,
}

impl Due {
    pub fn new(table: &Table, settings: &PolicySettings, only: Option<Kind>) -> Result<Self> {
        Ok(Self { chosen: policy_of(table, settings)?, small_file_threshold: settings.small_file_threshold, only })
    }
}

impl Policy for Due {
    fn plan(&self, files: &[Candidate], now: Timestamp) -> Plan {
        let Chosen { policy, sizes, delete_threshold, .. } = &self.chosen;
        let mut plan = policy.plan(files, now);
        let small = files.iter().filter(|file| sizes.may_merge(file.size)).count() as u64;
        match self.small_file_threshold {
            Some(threshold) if small < threshold => {
                let major = Major { delete_threshold: *delete_threshold, sizes: sizes.clone() };
                let for_deletes = |group: &Group| group.files.iter().any(|&file| major.is_due(&files[file]));
                keep(&mut plan, |group| group.kind == Kind::Major && for_deletes(group), "small files are too few");
            }
            // The policy would wait for more files, and the user has said how many are enough.
            Some(threshold) if plan.groups.is_empty() => {
                plan = sizes.plan(files, now);
                let reason = format!("{small} small files reach small_file_threshold ({threshold})");
                plan.groups.iter_mut().for_each(|group| group.reason = reason.as_str().into());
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

/// A request made by hand takes only its sizes from the stored policy, and waits for nothing.
pub fn of(work: &Work, table: &Table, settings: &PolicySettings) -> Result<Box<dyn Policy>> {
    Ok(match (&work.due, work.kind) {
        (Some(_), kind) => Box::new(Due::new(table, settings, Some(kind))?),
        (None, Kind::Minor) => Box::new(policy_of(table, settings)?.sizes),
        (None, Kind::Major) => Box::new(Thorough { sizes: policy_of(table, settings)?.sizes }),
    })
}
