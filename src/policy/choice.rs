//! From a user's settings to the policy that they describe.

use crate::model::{Candidate, Group, Kind, Plan, PolicyName, Reason, Result, Settings, Timestamp, validate_sizes};
use crate::policy::combine::{WithMajor, WithReorganizing};
use crate::policy::contract::Policy;
use crate::policy::layout::{Layout, Majors};
use crate::policy::rules::{Adaptive, BinPack, Major, Tiered};

/// The policy in force for a table.
pub struct ConfiguredPolicy {
    pub policy: Box<dyn Policy>,
    /// The sizes that count as small, and the size that they end at.
    pub sizes: BinPack,
    pub major: Major,
}

impl ConfiguredPolicy {
    /// Puts rules and wrappers together as the settings ask.
    pub fn new(settings: &Settings) -> Result<Self> {
        let mut sizes = BinPack::new(settings);
        let mut policy: Box<dyn Policy> = match settings.policy {
            PolicyName::BinPack => Box::new(sizes.clone()),
            PolicyName::Adaptive => Box::new(Adaptive { merge_factor: settings.merge_factor, sizes: sizes.clone() }),
            PolicyName::Tiered => {
                let tiered = Tiered::new(&settings.tiers, &sizes);
                sizes = tiered.sizes().clone();
                Box::new(tiered)
            }
        };
        validate_sizes(sizes.min_file_size, sizes.max_file_size)?;
        if settings.reorganize {
            let majors = if settings.major { Majors::WhereNoMergeMay } else { Majors::Never };
            let layout = Layout::new(settings, sizes.target, majors);
            policy = Box::new(WithReorganizing { merges: policy, layout });
        }
        let erases_dropped_columns = settings.purge && settings.delete_threshold == 0.0;
        let major = Major { delete_threshold: settings.delete_threshold, erases_dropped_columns, sizes: sizes.clone() };
        if settings.major {
            policy = Box::new(WithMajor { minor: policy, major: major.clone() });
        }
        Ok(Self { policy, sizes, major })
    }
}

/// What the initiator queues: a policy, with a threshold on the count of small files.
pub struct WithThreshold {
    pub chosen: ConfiguredPolicy,
    pub small_file_threshold: Option<u64>,
}

impl WithThreshold {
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

impl Policy for WithThreshold {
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
