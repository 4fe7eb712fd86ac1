//! A compaction policy as a user states it: for a lake, for a table or for one call.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::size::show;
use crate::model::{Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PolicyName {
    #[default]
    Adaptive,
    Tiered,
    BinPack,
}

impl PolicyName {
    pub fn parse(text: &str) -> Result<Self> {
        let known = [Self::Adaptive, Self::Tiered, Self::BinPack];
        known.into_iter().find(|policy| policy.name().eq_ignore_ascii_case(text)).ok_or_else(|| {
            Error::argument("policy", format!("there is no policy '{text}': choose 'adaptive', 'tiered' or 'bin_pack'"))
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Adaptive => "adaptive",
            Self::Tiered => "tiered",
            Self::BinPack => "bin_pack",
        }
    }
}

/// Files from the previous tier's maximum up to this one's are merged into files of the target size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tier {
    pub max_file_size: u64,
    pub target_file_size: u64,
}

/// Each field is the SQL argument of its name. One that is `None` comes from the next wider scope.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicySettings {
    pub policy: Option<PolicyName>,
    pub tiers: Option<Vec<Tier>>,
    pub merge_factor: Option<f64>,
    pub major: Option<bool>,
    pub delete_threshold: Option<f64>,
    pub min_file_size: Option<u64>,
    pub max_file_size: Option<u64>,
    pub target_file_size: Option<u64>,
    pub min_input_files: Option<u64>,
    pub min_growth: Option<f64>,
    /// Whether unattended compaction takes the table.
    pub enabled: Option<bool>,
    /// The count of small files at which unattended compaction merges a partition, and before which it does not.
    pub small_file_threshold: Option<u64>,
    /// How long a replaced file stays in storage, for readers that still use it.
    pub cleaner_retention: Option<Duration>,
    pub no_cleanup: Option<bool>,
    /// The workers that take the table's requests.
    pub pool: Option<String>,
}

impl PolicySettings {
    /// These settings, with what they leave open taken from `wider`.
    pub fn over(self, wider: &Self) -> Self {
        let wider = wider.clone();
        Self {
            policy: self.stated_policy().or(wider.stated_policy()),
            tiers: self.tiers.or(wider.tiers),
            merge_factor: self.merge_factor.or(wider.merge_factor),
            major: self.major.or(wider.major),
            delete_threshold: self.delete_threshold.or(wider.delete_threshold),
            min_file_size: self.min_file_size.or(wider.min_file_size),
            max_file_size: self.max_file_size.or(wider.max_file_size),
            target_file_size: self.target_file_size.or(wider.target_file_size),
            min_input_files: self.min_input_files.or(wider.min_input_files),
            min_growth: self.min_growth.or(wider.min_growth),
            enabled: self.enabled.or(wider.enabled),
            small_file_threshold: self.small_file_threshold.or(wider.small_file_threshold),
            cleaner_retention: self.cleaner_retention.or(wider.cleaner_retention),
            no_cleanup: self.no_cleanup.or(wider.no_cleanup),
            pool: self.pool.or(wider.pool),
        }
    }

    /// The policy that is named, or else the one whose own argument is given.
    pub fn stated_policy(&self) -> Option<PolicyName> {
        let tiered = self.tiers.as_ref().map(|_| PolicyName::Tiered);
        self.policy.or(tiered).or(self.merge_factor.map(|_| PolicyName::Adaptive))
    }

    /// Checks the arguments of one call. Settings that `over` has combined may hold another policy's arguments.
    pub fn validate(&self) -> Result<()> {
        let policy = self.stated_policy().unwrap_or_default();
        let tiered = policy == PolicyName::Tiered;
        let misplaced = [
            ("tiers", self.tiers.is_some() && !tiered),
            ("merge_factor", self.merge_factor.is_some() && policy != PolicyName::Adaptive),
            ("max_file_size", self.max_file_size.is_some() && tiered),
            ("target_file_size", self.target_file_size.is_some() && tiered),
        ];
        for (name, misplaced) in misplaced {
            let hint = if tiered { ", which takes its sizes from tiers" } else { "" };
            require(!misplaced, name, format!("does not apply to the policy '{}'{hint}", policy.name()))?;
        }
        within("merge_factor", self.merge_factor, 2.0, 1000.0)?;
        within("delete_threshold", self.delete_threshold, 0.0, 1.0)?;
        let grows = self.min_growth.is_none_or(|growth| growth.is_finite() && growth >= 1.0);
        require(grows, "min_growth", "must be a finite number of at least 1")?;
        for (name, value) in [
            ("max_file_size", self.max_file_size),
            ("target_file_size", self.target_file_size),
            ("min_input_files", self.min_input_files),
            ("small_file_threshold", self.small_file_threshold),
        ] {
            require(value != Some(0), name, "must be more than zero")?;
        }
        require(self.pool.as_deref() != Some(""), "pool", "must not be empty")?;
        self.tiers.as_deref().map_or(Ok(()), validate_tiers)
    }
}

fn validate_tiers(tiers: &[Tier]) -> Result<()> {
    require(!tiers.is_empty(), "tiers", "the list is empty: give at least one tier")?;
    let mut below = Tier { max_file_size: 0, target_file_size: 0 };
    for (number, &tier) in (1..).zip(tiers) {
        let (max, target) = (show(tier.max_file_size), show(tier.target_file_size));
        let problem = if tier.max_file_size == 0 {
            "is empty: its max_file_size is zero".into()
        } else if tier.max_file_size <= below.max_file_size {
            let before = show(below.max_file_size);
            format!("is out of order: its max_file_size ({max}) must be above that of the tier before ({before})")
        } else if tier.target_file_size <= tier.max_file_size {
            format!("does not grow its files: its target_file_size ({target}) must be above its max_file_size ({max})")
        } else if tier.target_file_size < below.target_file_size {
            let before = show(below.target_file_size);
            format!("is out of order: its target_file_size ({target}) is below that of the tier before ({before})")
        } else {
            below = tier;
            continue;
        };
        return Err(Error::argument("tiers", format!("tier {number} {problem}")));
    }
    Ok(())
}

fn within(name: &str, value: Option<f64>, least: f64, most: f64) -> Result<()> {
    value.map_or(Ok(()), |value| {
        require(
            (least..=most).contains(&value),
            name,
            format!("must be between {least} and {most}, and {value} is not"),
        )
    })
}

fn require(holds: bool, name: &str, problem: impl Into<String>) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::argument(name, problem)) }
}
