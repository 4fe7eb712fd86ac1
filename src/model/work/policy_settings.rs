//! A compaction policy as a user states it: for a lake, for a table or for one call.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::size::show;
use crate::model::{Error, Result};

const MOST_CLUSTER_KEYS: usize = 8;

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

    // The first release refuses a stored policy with a field that it does not know. So the fields below are written
    // only where they are set, and a policy that sets none of them stays readable for it.
    /// Whether the policy also clusters, splits and repartitions files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reorganize: Option<bool>,
    /// The names of the columns to cluster by, in place of the table's sort keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_by: Option<Vec<String>>,
    /// The overlap that is good enough.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_overlap: Option<f64>,
    /// Whether pages that are copied are first decompressed and validated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check_pages: Option<bool>,
    /// The count of inlined rows at which upkeep flushes a table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flush_threshold: Option<u64>,
    /// The age at which upkeep expires a snapshot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expire_older_than: Option<Duration>,
    /// How long a file has been scheduled for deletion when upkeep removes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delete_older_than: Option<Duration>,
    /// The age at which upkeep removes a file that the catalog does not name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub orphans_older_than: Option<Duration>,
    /// Upkeep expires no snapshot, and removes no orphan, that is younger.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub longest_transaction: Option<Duration>,
    /// Whether upkeep erases deleted values once no retained snapshot sees them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub purge: Option<bool>,
    /// Whether files from `ducklake_add_data_files` stay in storage once the lake no longer needs them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_imported_files: Option<bool>,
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
            reorganize: self.reorganize.or(wider.reorganize),
            cluster_by: self.cluster_by.or(wider.cluster_by),
            max_overlap: self.max_overlap.or(wider.max_overlap),
            check_pages: self.check_pages.or(wider.check_pages),
            flush_threshold: self.flush_threshold.or(wider.flush_threshold),
            expire_older_than: self.expire_older_than.or(wider.expire_older_than),
            delete_older_than: self.delete_older_than.or(wider.delete_older_than),
            orphans_older_than: self.orphans_older_than.or(wider.orphans_older_than),
            longest_transaction: self.longest_transaction.or(wider.longest_transaction),
            purge: self.purge.or(wider.purge),
            keep_imported_files: self.keep_imported_files.or(wider.keep_imported_files),
        }
    }

    /// The policy that is named, or else the one whose own argument is given.
    pub fn stated_policy(&self) -> Option<PolicyName> {
        if self.policy.is_some() {
            self.policy
        } else if self.tiers.is_some() {
            Some(PolicyName::Tiered)
        } else if self.merge_factor.is_some() {
            Some(PolicyName::Adaptive)
        } else {
            None
        }
    }

    /// Whether the policy reorganizes. Giving `cluster_by` turns that on, unless `reorganize` says otherwise.
    pub fn reorganizes(&self) -> bool {
        self.reorganize.unwrap_or(self.cluster_by.is_some())
    }

    /// Checks the arguments of one call. Settings that `over` has combined may hold another policy's arguments.
    pub fn validate(&self) -> Result<()> {
        self.refuse_arguments_of_other_policies()?;
        require_between("merge_factor", self.merge_factor, 2.0, 1000.0)?;
        require_between("delete_threshold", self.delete_threshold, 0.0, 1.0)?;
        require_one_or_more("min_growth", self.min_growth)?;
        require_one_or_more("max_overlap", self.max_overlap)?;
        refuse_zero("max_file_size", self.max_file_size)?;
        refuse_zero("target_file_size", self.target_file_size)?;
        refuse_zero("min_input_files", self.min_input_files)?;
        refuse_zero("small_file_threshold", self.small_file_threshold)?;
        refuse_zero("flush_threshold", self.flush_threshold)?;
        if self.pool.as_deref() == Some("") {
            return Err(Error::argument("pool", "must not be empty"));
        }
        if let Some(columns) = &self.cluster_by {
            validate_cluster_by(columns)?;
        }
        if let Some(tiers) = &self.tiers {
            validate_tiers(tiers)?;
        }
        Ok(())
    }

    fn refuse_arguments_of_other_policies(&self) -> Result<()> {
        let policy = self.stated_policy().unwrap_or_default();
        let is_tiered = policy == PolicyName::Tiered;
        let misplaced = if self.tiers.is_some() && !is_tiered {
            "tiers"
        } else if self.merge_factor.is_some() && policy != PolicyName::Adaptive {
            "merge_factor"
        } else if self.max_file_size.is_some() && is_tiered {
            "max_file_size"
        } else if self.target_file_size.is_some() && is_tiered {
            "target_file_size"
        } else {
            return Ok(());
        };
        let hint = if is_tiered { ", which takes its sizes from tiers" } else { "" };
        Err(Error::argument(misplaced, format!("does not apply to the policy '{}'{hint}", policy.name())))
    }
}

fn validate_cluster_by(columns: &[String]) -> Result<()> {
    let problem = if columns.is_empty() {
        "the list is empty: name at least one column, or leave cluster_by out to use the table's SORTED BY".into()
    } else if columns.len() > MOST_CLUSTER_KEYS {
        format!("give at most {MOST_CLUSTER_KEYS} columns: each further one makes a filter on the others skip less")
    } else {
        return Ok(());
    };
    Err(Error::argument("cluster_by", problem))
}

fn validate_tiers(tiers: &[Tier]) -> Result<()> {
    if tiers.is_empty() {
        return Err(Error::argument("tiers", "the list is empty: give at least one tier"));
    }
    let mut below = Tier { max_file_size: 0, target_file_size: 0 };
    for (number, &tier) in (1..).zip(tiers) {
        let max = show(tier.max_file_size);
        let target = show(tier.target_file_size);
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

fn require_between(name: &str, value: Option<f64>, least: f64, most: f64) -> Result<()> {
    if let Some(value) = value
        && !(least..=most).contains(&value)
    {
        return Err(Error::argument(name, format!("must be between {least} and {most}, and {value} is not")));
    }
    Ok(())
}

fn require_one_or_more(name: &str, value: Option<f64>) -> Result<()> {
    if value.is_some_and(|value| !value.is_finite() || value < 1.0) {
        return Err(Error::argument(name, "must be a finite number of at least 1"));
    }
    Ok(())
}

fn refuse_zero(name: &str, value: Option<u64>) -> Result<()> {
    if value == Some(0) {
        return Err(Error::argument(name, "must be more than zero"));
    }
    Ok(())
}
