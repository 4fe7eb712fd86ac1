//! Puts rules and wrappers together as the settings ask.

use crate::model::size::show;
use crate::model::{Error, PolicyName, PolicySettings, Result};
use crate::policy::combine::{WithMajor, WithReorganizing};
use crate::policy::contract::Policy;
use crate::policy::layout::{Layout, Majors};
use crate::policy::rules::{Adaptive, BinPack, Major, Tiered};

/// The policy in force for a table.
pub struct Chosen {
    pub name: PolicyName,
    pub policy: Box<dyn Policy>,
    /// The sizes that count as small, and the size that they end at.
    pub sizes: BinPack,
    pub major: Major,
}

impl Chosen {
    /// `target` and `delete_threshold` are the table's DuckLake options, which hold where the settings are silent.
    pub fn new(settings: &PolicySettings, target: u64, delete_threshold: Option<f64>) -> Result<Self> {
        let name = settings.stated_policy().unwrap_or_default();
        let mut sizes = stated_sizes(settings, target);
        let mut policy: Box<dyn Policy> = match name {
            PolicyName::BinPack => Box::new(sizes.clone()),
            PolicyName::Adaptive => {
                let merge_factor = settings.merge_factor.unwrap_or(Adaptive::DEFAULT_MERGE_FACTOR);
                Box::new(Adaptive { merge_factor, sizes: sizes.clone() })
            }
            PolicyName::Tiered => {
                let tiered = Tiered::new(settings.tiers.as_deref().unwrap_or(&Tiered::DEFAULT_TIERS), &sizes);
                sizes = tiered.sizes().clone();
                Box::new(tiered)
            }
        };
        if sizes.min_file_size > sizes.max_file_size {
            let problem =
                format!("{} is above max_file_size ({})", show(sizes.min_file_size), show(sizes.max_file_size));
            return Err(Error::argument("min_file_size", problem));
        }

        let allows_majors = settings.major.unwrap_or(true);
        if settings.reorganizes() {
            let majors = if allows_majors { Majors::WhereNoMergeMay } else { Majors::Never };
            let layout = Layout::new(settings, sizes.target, majors);
            policy = Box::new(WithReorganizing { merges: policy, layout });
        }
        let delete_threshold = settings.delete_threshold.or(delete_threshold).unwrap_or(Major::DEFAULT_THRESHOLD);
        let major = Major { delete_threshold, sizes: sizes.clone() };
        if allows_majors {
            policy = Box::new(WithMajor { minor: policy, major: major.clone() });
        }
        Ok(Self { name, policy, sizes, major })
    }
}

fn stated_sizes(settings: &PolicySettings, target: u64) -> BinPack {
    let default = BinPack::with_target(settings.target_file_size.unwrap_or(target));
    BinPack {
        min_file_size: settings.min_file_size.unwrap_or(default.min_file_size),
        max_file_size: settings.max_file_size.unwrap_or(default.max_file_size),
        min_input_files: settings.min_input_files.map_or(default.min_input_files, |count| count as usize),
        min_growth: settings.min_growth.unwrap_or(default.min_growth),
        ..default
    }
}
