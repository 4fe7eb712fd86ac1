//! Which steps run, and how long things are kept. An argument wins over the stored policy, and that over the lake's
//! options.

use std::time::Duration;

use crate::catalog::{Catalog, LakeOptions, StoredPolicies};
use crate::model::{Cancel, PolicySettings, Result, TableId};

const FLUSH_THRESHOLD: u64 = 100;
const LONGEST_TRANSACTION: Duration = Duration::from_secs(3600);
/// DuckLake's default for `delete_older_than`.
const TWO_DAYS: Duration = Duration::from_secs(2 * 24 * 3600);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Caller {
    /// `maintain_lake`.
    #[default]
    ByHand,
    /// The compactor. The lake's options turn on none of its steps, since they were often set with `CHECKPOINT` in mind.
    /// It always removes the files that compactions have replaced.
    Unattended,
}

#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub caller: Caller,
    pub arguments: PolicySettings,
    pub stored: StoredPolicies,
    pub lake_options: LakeOptions,
}

impl Rules {
    pub fn read(catalog: &Catalog, caller: Caller, arguments: PolicySettings, cancel: &Cancel) -> Result<Self> {
        let stored = catalog.stored_policies(cancel)?;
        Ok(Self { caller, arguments, stored, lake_options: catalog.lake_options(cancel)? })
    }

    /// What is in force for a table, or for a file that belongs to none.
    pub fn settings(&self, table: Option<TableId>) -> PolicySettings {
        let stored = table.map_or_else(|| self.stored.lake.clone(), |table| self.stored.of(table));
        self.arguments.clone().over(&stored)
    }

    /// The count of inlined rows and deletes at which a table is flushed. `None` where it is not.
    pub fn flush_threshold(&self, table: TableId) -> Option<u64> {
        let settings = self.settings(Some(table));
        if settings.purge == Some(true) {
            return Some(1);
        }
        let retentions = [settings.expire_older_than, settings.delete_older_than, settings.orphans_older_than];
        if self.caller == Caller::ByHand || retentions.iter().any(Option::is_some) {
            return Some(settings.flush_threshold.unwrap_or(FLUSH_THRESHOLD));
        }
        settings.flush_threshold
    }

    pub fn purges(&self, table: Option<TableId>) -> bool {
        self.settings(table).purge == Some(true)
    }

    /// Whether a file that the lake did not write stays in storage.
    pub fn keeps_imported_files(&self, table: Option<TableId>) -> bool {
        self.settings(table).keep_imported_files != Some(false)
    }

    pub fn longest_transaction(&self) -> Duration {
        self.settings(None).longest_transaction.unwrap_or(LONGEST_TRANSACTION)
    }

    /// The age at which a snapshot expires.
    pub fn snapshot_age(&self) -> Option<Duration> {
        let age = self.settings(None).expire_older_than.or(self.options_that_turn_on().expire_older_than)?;
        Some(age.max(self.longest_transaction()))
    }

    /// The age at which an orphan is removed.
    pub fn orphan_age(&self) -> Option<Duration> {
        let age = self.settings(None).orphans_older_than?;
        Some(age.max(self.longest_transaction()))
    }

    /// How long a scheduled file waits before it is removed. `None` where it stays.
    pub fn wait_of(&self, table: Option<TableId>, we_replaced_it: bool) -> Option<Duration> {
        let PolicySettings { delete_older_than, cleaner_retention, .. } = self.settings(table);
        let option = self.lake_options.delete_older_than;
        match self.caller {
            Caller::ByHand => delete_older_than.or(cleaner_retention).or(option),
            Caller::Unattended if we_replaced_it => {
                cleaner_retention.or(delete_older_than).or(option).or(Some(TWO_DAYS))
            }
            Caller::Unattended => delete_older_than,
        }
    }

    /// The least of `wait_of` for any file.
    pub fn shortest_wait(&self) -> Option<Duration> {
        let mut waits = vec![self.wait_of(None, true), self.wait_of(None, false)];
        for &table in self.stored.tables.keys() {
            waits.extend([self.wait_of(Some(table), true), self.wait_of(Some(table), false)]);
        }
        waits.into_iter().flatten().min()
    }

    fn options_that_turn_on(&self) -> LakeOptions {
        match self.caller {
            Caller::ByHand => self.lake_options,
            Caller::Unattended => LakeOptions::default(),
        }
    }

    /// Whether `no_cleanup` keeps a table's files. A backup of the lake needs every table, so neither a table nor a
    /// call can opt out of it. The policies are an argument since a long removal reads them again and again.
    pub fn is_held(&self, stored: &StoredPolicies, table: Option<TableId>) -> bool {
        let of_table = table.and_then(|table| stored.tables.get(&table)).and_then(|settings| settings.no_cleanup);
        [self.arguments.no_cleanup, stored.lake.no_cleanup, of_table].contains(&Some(true))
    }
}
