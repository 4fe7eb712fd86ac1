//! `set_compaction_policy(lake [, table], …)`: stores settings for a table, or for the whole lake.

use super::{arguments, compaction, settings, signature};
use crate::catalog::{Access, Scope, StoredPolicies};
use crate::compact::plan::{Keys, policy_of};
use crate::host::{Call, Function, Value};
use crate::model::{Error, PolicySettings, Result};

const UNATTENDED: [&str; 6] =
    ["enabled", "small_file_threshold", "cleaner_retention", "no_cleanup", "pool", "check_pages"];
const UPKEEP: [&str; 6] =
    ["flush_threshold", "expire_older_than", "delete_older_than", "orphans_older_than", "longest_transaction", "purge"];
/// Snapshots and orphans belong to the lake, so no table can have its own value of these.
const ONLY_FOR_THE_LAKE: [&str; 3] = ["expire_older_than", "orphans_older_than", "longest_transaction"];

pub fn function() -> Function {
    let named =
        [&settings::POLICY[..], &settings::LAYOUT, &compaction::SIZES, &UNATTENDED, &UPKEEP, &["keep_imported_files", "reset"]].concat();
    signature::on_tables("set_compaction_policy", &named, settings::COLUMNS_WITH_WARNING, run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let given = given_settings(call)?;
    given.validate()?;
    let scope = arguments::scope(call)?;
    let reset = arguments::flag(call, "reset")?;
    if given == PolicySettings::default() && !reset {
        return Err(Error::argument("policy", "give it or another setting to store, or reset => true to store none"));
    }
    check_scope(call, &scope)?;

    let catalog = arguments::catalog(call, Access::Write)?;
    let tables = catalog.tables(&scope, &call.cancel)?;
    let table = if scope.table.is_some() { tables.first() } else { None };
    if let (Some(table), Some(names)) = (table, &given.cluster_by) {
        Keys::of(&catalog.list(table, &call.cancel)?, Some(names))?;
    }
    let id = table.map(|table| table.id);
    let change = |mut stored: StoredPolicies| {
        let entry = stored.entry(id);
        *entry = if reset { given.clone() } else { given.clone().over(entry) };
        let changed = entry.clone();
        // A bad policy is refused now, and not when it is next used and nobody may be watching.
        let in_force = changed.clone().over(&stored.lake);
        PolicySettings { policy: in_force.policy, ..given.clone() }.validate()?;
        compaction::sizes_for(&in_force, u64::MAX)?;
        for table in &tables {
            policy_of(table, &stored.of(table.id))?;
        }
        Ok(changed)
    };
    let stored = catalog.store_policy(id, change, &call.cancel)?;
    let mut row = settings::row(table, stored);
    row.push(compaction::log_warnings(call)?.into());
    Ok(vec![row])
}

fn given_settings(call: &Call) -> Result<PolicySettings> {
    Ok(PolicySettings {
        enabled: arguments::optional(call, "enabled")?,
        small_file_threshold: arguments::count(call, "small_file_threshold")?,
        cleaner_retention: arguments::span(call, "cleaner_retention")?,
        no_cleanup: arguments::optional(call, "no_cleanup")?,
        pool: arguments::optional(call, "pool")?,
        check_pages: arguments::optional(call, "check_pages")?,
        flush_threshold: arguments::count(call, "flush_threshold")?,
        expire_older_than: arguments::span(call, "expire_older_than")?,
        delete_older_than: arguments::span(call, "delete_older_than")?,
        orphans_older_than: arguments::span(call, "orphans_older_than")?,
        longest_transaction: arguments::span(call, "longest_transaction")?,
        purge: arguments::optional(call, "purge")?,
        keep_imported_files: arguments::optional(call, "keep_imported_files")?,
        ..settings::policy(call)?
    })
}

/// Refuses settings that cannot be stored for this scope.
fn check_scope(call: &Call, scope: &Scope) -> Result<()> {
    if scope.table.is_some() {
        for name in ONLY_FOR_THE_LAKE {
            if call.argument(name).is_some() {
                return Err(Error::argument(name, "it holds for the whole lake, so store it without naming a table"));
            }
        }
    } else if scope.schema.is_some() {
        let problem = "a policy is stored for a table or for the whole lake, so name a table too";
        return Err(Error::argument("schema", problem));
    } else if call.argument("cluster_by").is_some() {
        return Err(Error::argument("cluster_by", "it names the columns of one table, so name that table too"));
    }
    Ok(())
}
