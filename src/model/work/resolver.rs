//! The one rule for the value of a setting: the argument, else the policy of the table, its schema or the lake, else
//! DuckLake's option, else the default. And the checks that concern several settings.

use std::collections::BTreeMap;

use super::settings::{PolicyName, PolicyScope, Settings, Stated, Tier};
use crate::model::size::show;
use crate::model::{Error, Result, Table, TableId};

const MOST_CLUSTER_KEYS: usize = 8;

/// The lake, or the schema or table with this id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PolicyOwner {
    Lake,
    Schema(i64),
    Table(TableId),
}

impl PolicyOwner {
    pub fn scope(self) -> PolicyScope {
        match self {
            Self::Lake => PolicyScope::Lake,
            Self::Schema(_) => PolicyScope::Schema,
            Self::Table(_) => PolicyScope::Table,
        }
    }
}

/// What belongs to no table goes by the lake's policy.
impl From<Option<TableId>> for PolicyOwner {
    fn from(table: Option<TableId>) -> Self {
        table.map_or(Self::Lake, Self::Table)
    }
}

/// All that `set_compaction_policy` has stored in one lake.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredPolicies {
    /// Dropped tables are among the owners for as long as their files may need a policy.
    pub by_owner: BTreeMap<PolicyOwner, Stated>,
    /// The id of each table's schema, where that has a policy.
    pub schema_of: BTreeMap<TableId, i64>,
}

impl StoredPolicies {
    /// What is stored for just this owner.
    pub fn own(&self, owner: PolicyOwner) -> Stated {
        self.by_owner.get(&owner).cloned().unwrap_or_default()
    }

    /// The owner's policy and those above it, the narrowest first.
    pub fn applying_to(&self, owner: PolicyOwner) -> impl Iterator<Item = (PolicyScope, &Stated)> {
        let schema = match owner {
            PolicyOwner::Table(table) => self.schema_of.get(&table).copied().map(PolicyOwner::Schema),
            _ => None,
        };
        let lake = (owner != PolicyOwner::Lake).then_some(PolicyOwner::Lake);
        let owners = [Some(owner), schema, lake].into_iter().flatten();
        owners.filter_map(|owner| Some((owner.scope(), self.by_owner.get(&owner)?)))
    }

    /// The narrowest scope whose `no_cleanup` keeps the owner's files. A backup needs every table, so nothing
    /// narrower can opt out of it.
    pub fn hold_on(&self, owner: PolicyOwner) -> Option<PolicyScope> {
        self.applying_to(owner).find(|(_, policy)| policy.no_cleanup == Some(true)).map(|(scope, _)| scope)
    }
}

/// The sources of settings for one call.
#[derive(Clone, Debug, Default)]
pub struct Resolver {
    pub arguments: Stated,
    pub stored: StoredPolicies,
    /// What the lake's DuckLake options say. A `Table` brings those that can differ between tables.
    pub options: Stated,
}

impl Resolver {
    /// What is in force for a table.
    pub fn of(&self, table: &Table) -> Settings {
        self.stated_for(PolicyOwner::Table(table.id)).over(&Stated::of_options(&table.options)).or_defaults()
    }

    /// What is in force where no `Table` is at hand, so without a table's own DuckLake options.
    pub fn at(&self, owner: PolicyOwner) -> Settings {
        self.stated_for(owner).or_defaults()
    }

    /// All that the sources say, before the defaults.
    pub fn stated_for(&self, owner: PolicyOwner) -> Stated {
        let mut stated = self.arguments.with_implied();
        for (_, policy) in self.stored.applying_to(owner) {
            stated = stated.over(&policy.with_implied());
        }
        if self.stored.hold_on(owner).is_some() {
            stated.no_cleanup = Some(true);
        }
        stated.over(&self.options)
    }
}

impl Stated {
    /// What DuckLake's options of a table, a schema or the lake say about compaction.
    pub fn of_options(options: &BTreeMap<String, String>) -> Self {
        let target = options.get("target_file_size").and_then(|text| text.parse().ok());
        Self {
            target_file_size: target.filter(|&target| target > 0),
            delete_threshold: options.get("rewrite_delete_threshold").and_then(|text| text.parse().ok()),
            ..Self::default()
        }
    }

    /// With the settings that others of the same source stand for, so that a wider source does not override those.
    pub fn with_implied(&self) -> Self {
        let cleaner_retention = self.cleaner_retention.or(self.delete_older_than);
        Self { policy: self.implied_policy(), cleaner_retention, ..self.clone() }
    }

    /// Checks the arguments of one call. Settings that `over` has combined may hold another policy's arguments.
    pub fn validate(&self) -> Result<()> {
        self.refuse_arguments_of_other_policies()?;
        if self.purge == Some(true) && self.major == Some(false) {
            return Err(Error::argument("purge", "it needs major compactions, so it cannot go with major => false"));
        }
        if let (Some(earliest), Some(limit)) = (self.newer_than, self.older_than)
            && earliest > limit
        {
            return Err(Error::argument("newer_than", "it is later than older_than, so no file lies between them"));
        }
        if let (Some(min), Some(max)) = (self.min_file_size, self.max_file_size) {
            validate_sizes(min, max)?;
        }
        self.cluster_by.as_deref().map_or(Ok(()), validate_cluster_by)?;
        self.tiers.as_deref().map_or(Ok(()), validate_tiers)
    }

    fn refuse_arguments_of_other_policies(&self) -> Result<()> {
        let policy = self.implied_policy().unwrap_or_default();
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

/// Refuses a `min_file_size` above the `max_file_size`.
pub fn validate_sizes(min: u64, max: u64) -> Result<()> {
    if min > max {
        return Err(Error::argument("min_file_size", format!("{} is above max_file_size ({})", show(min), show(max))));
    }
    Ok(())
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
