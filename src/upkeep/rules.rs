//! Which steps run, and how long things are kept.

use std::time::Duration;

use crate::catalog::Catalog;
use crate::model::{
    Cancel, PolicyOwner, Resolver, Result, Settings, Stated, StoredPolicies, Table, TableId, Timestamp,
};

/// DuckLake's default for `delete_older_than`.
const TWO_DAYS: Duration = Duration::from_secs(2 * 24 * 3600);
/// Listing a lake's storage is costly, so a compactor looks for orphans this often, or as often as one can come of age.
const ORPHAN_PAUSE: Duration = Duration::from_secs(3600);

/// Who does the upkeep.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Caller {
    /// `maintain_lake`.
    #[default]
    ByHand,
    /// The compactor. The lake's options turn on none of its steps, since they were often set with `CHECKPOINT` in mind.
    /// It always removes the files that compactions have replaced.
    Unattended,
}

/// The settings of one upkeep, as the answers that its steps need.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub caller: Caller,
    pub resolver: Resolver,
}

impl Rules {
    /// It reads only those of DuckLake's options that nothing overrides, so a bad one that is not used stops nothing.
    pub fn read(catalog: &Catalog, caller: Caller, arguments: Stated, cancel: &Cancel) -> Result<Self> {
        let mut resolver = Resolver { arguments, stored: catalog.stored_policies(cancel)?, ..Resolver::default() };
        let options = catalog.options(None, cancel)?;
        let option = |name| options.get(name).map(|text| catalog.duration_of_option(name, text)).transpose();
        let stated = resolver.stated_for(PolicyOwner::Lake);
        if stated.cleaner_retention.is_none() {
            resolver.options.cleaner_retention = option("delete_older_than")?;
        }
        if caller == Caller::ByHand {
            resolver.options.delete_older_than = resolver.options.cleaner_retention;
            if stated.expire_older_than.is_none() {
                resolver.options.expire_older_than = option("expire_older_than")?;
            }
        }
        Ok(Self { caller, resolver })
    }

    /// What is in force for a table, or for a file that belongs to none.
    pub fn settings(&self, table: Option<TableId>) -> Settings {
        self.resolver.at(table.into())
    }

    /// Whether the caller may change the table. A compactor leaves one alone that is turned off.
    pub fn looks_after(&self, table: &Table) -> bool {
        let is_on = || table.flag("auto_compact") != Some(false) && self.settings(Some(table.id)).enabled;
        self.caller == Caller::ByHand || is_on()
    }

    /// The count of inlined rows and deletes at which a table is flushed. `None` where it is not.
    pub fn flush_threshold(&self, table: TableId) -> Option<u64> {
        let stated = self.resolver.stated_for(PolicyOwner::Table(table));
        let settings = stated.or_defaults();
        if settings.purge {
            return Some(1);
        }
        let retentions = [settings.expire_older_than, settings.delete_older_than, settings.orphans_older_than];
        let is_asked_for = stated.flush_threshold.is_some() || retentions.iter().any(Option::is_some);
        (self.caller == Caller::ByHand || is_asked_for).then_some(settings.flush_threshold)
    }

    pub fn purges(&self, table: Option<TableId>) -> bool {
        self.settings(table).purge
    }

    /// Whether a file that the lake did not write stays in storage.
    pub fn keeps_imported_files(&self, table: Option<TableId>) -> bool {
        self.settings(table).keep_imported_files
    }

    pub fn longest_transaction(&self) -> Duration {
        self.settings(None).longest_transaction
    }

    /// The age at which a snapshot expires.
    pub fn snapshot_age(&self) -> Option<Duration> {
        Some(self.settings(None).expire_older_than?.max(self.longest_transaction()))
    }

    /// The age at which an orphan is removed.
    pub fn orphan_age(&self) -> Option<Duration> {
        Some(self.settings(None).orphans_older_than?.max(self.longest_transaction()))
    }

    /// Whether a compactor that last looked for orphans at this time is to look again.
    pub fn is_time_for_orphans(&self, last_look: Option<Timestamp>, now: Timestamp) -> bool {
        self.orphan_age().is_some_and(|age| last_look.is_none_or(|last| now.since(last) >= age.min(ORPHAN_PAUSE)))
    }

    /// How long a scheduled file waits before it is removed. `None` where it stays.
    pub fn wait_of(&self, table: Option<TableId>, we_replaced_it: bool) -> Option<Duration> {
        self.wait_under(table.into(), we_replaced_it)
    }

    /// The least of `wait_of` for any file.
    pub fn shortest_wait(&self) -> Option<Duration> {
        let owners = self.resolver.stored.by_owner.keys().copied().chain([PolicyOwner::Lake]);
        owners.flat_map(|owner| [self.wait_under(owner, true), self.wait_under(owner, false)]).flatten().min()
    }

    /// `cleaner_retention` is the narrowest source's `delete_older_than`, where that source gives only this one.
    fn wait_under(&self, owner: PolicyOwner, we_replaced_it: bool) -> Option<Duration> {
        let Settings { cleaner_retention, delete_older_than, .. } = self.resolver.at(owner);
        match self.caller {
            // Only a lake with a compactor notes which files we replaced.
            Caller::ByHand => cleaner_retention,
            Caller::Unattended if we_replaced_it => cleaner_retention.or(Some(TWO_DAYS)),
            Caller::Unattended => delete_older_than,
        }
    }

    /// Whether `no_cleanup` keeps a table's files. The policies are an argument since a long removal reads them again
    /// and again.
    pub fn is_held(&self, stored: &StoredPolicies, table: Option<TableId>) -> bool {
        self.resolver.arguments.no_cleanup == Some(true) || stored.hold_on(table.into()).is_some()
    }
}
