//! `set_compaction_policy(lake [, table], …)`: stores settings for a table, or for the whole lake.

use super::{arguments, compaction, settings, signature};
use crate::catalog::{Access, StoredPolicies};
use crate::compact::policy_of;
use crate::host::{Call, Function, Value};
use crate::model::{Error, PolicySettings, Result};

const UNATTENDED: [&str; 5] = ["enabled", "small_file_threshold", "cleaner_retention", "no_cleanup", "pool"];

pub fn function() -> Function {
    let named = [&settings::POLICY[..], &compaction::SIZES, &UNATTENDED, &["reset"]].concat();
    signature::on_tables("set_compaction_policy", &named, settings::COLUMNS, run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let given = PolicySettings {
        enabled: arguments::optional(call, "enabled")?,
        small_file_threshold: arguments::count(call, "small_file_threshold")?,
        cleaner_retention: arguments::span(call, "cleaner_retention")?,
        no_cleanup: arguments::optional(call, "no_cleanup")?,
        pool: arguments::optional(call, "pool")?,
        ..settings::policy(call)?
    };
    let (scope, reset) = (arguments::scope(call)?, arguments::flag(call, "reset")?);
    if given == PolicySettings::default() && !reset {
        return Err(Error::argument("policy", "give it or another setting to store, or reset => true to store none"));
    }
    if scope.table.is_none() && scope.schema.is_some() {
        return Err(Error::argument(
            "schema",
            "a policy is stored for a table or for the whole lake, so name a table too",
        ));
    }
    let catalog = arguments::catalog(call, Access::Write)?;
    let tables = catalog.tables(&scope, &call.cancel)?;
    let table = scope.table.as_ref().and(tables.first());
    let id = table.map(|table| table.id);
    let change = |mut stored: StoredPolicies| {
        let entry = stored.entry(id);
        *entry = if reset { given.clone() } else { given.clone().over(entry) };
        let changed = entry.clone();
        // Refused now, and not when the policy is next used and nobody may be watching.
        let in_force = changed.clone().over(&stored.lake);
        PolicySettings { policy: in_force.policy, ..given.clone() }.validate()?;
        compaction::sizes_for(&in_force, u64::MAX)?;
        tables.iter().try_for_each(|table| policy_of(table, &stored.of(table.id)).map(drop))?;
        Ok(changed)
    };
    Ok(vec![settings::row(table, catalog.store_policy(id, change, &call.cancel)?)])
}
