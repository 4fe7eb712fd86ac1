//! Puts rules and wrappers together as the settings ask.

use crate::model::{PolicyName, Result, Settings, validate_sizes};
use crate::policy::combine::{WithMajor, WithReorganizing};
use crate::policy::contract::Policy;
use crate::policy::layout::{Layout, Majors};
use crate::policy::rules::{Adaptive, BinPack, Major, Tiered};

/// The policy in force for a table.
pub struct Chosen {
    pub policy: Box<dyn Policy>,
    /// The sizes that count as small, and the size that they end at.
    pub sizes: BinPack,
    pub major: Major,
}

impl Chosen {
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
