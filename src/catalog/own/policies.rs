//! The stored policies of a lake, its schemas and its tables.

use std::collections::{BTreeMap, BTreeSet};

use super::own_tables::OwnTable;
use super::policy_names::{Naming, PolicyRow, PolicyRows, follow_names};
use super::replaced::REPLACED;
use crate::catalog::Catalog;
use crate::model::{Cancel, Error, PolicyOwner, Result, SchemaHistory, SnapshotId, Stated, StoredPolicies, TableId};

const POLICIES: OwnTable = OwnTable {
    name: "lake_compactor_policy",
    steps: &[
        "CREATE TABLE {lake}.lake_compactor_policy (table_id BIGINT PRIMARY KEY, settings VARCHAR NOT NULL)",
        "ALTER TABLE {lake}.lake_compactor_policy ADD COLUMN table_names VARCHAR",
        "ALTER TABLE {lake}.lake_compactor_policy ADD COLUMN expiring_column BIGINT",
    ],
};

/// In the column `table_id`, -1 stands for the lake, and the numbers below it for the schemas.
fn key_of(owner: PolicyOwner) -> i64 {
    match owner {
        PolicyOwner::Table(table) => table.0,
        PolicyOwner::Lake => -1,
        PolicyOwner::Schema(schema) => -2 - schema,
    }
}

fn owner_of(key: i64) -> PolicyOwner {
    match key {
        0.. => PolicyOwner::Table(TableId(key)),
        -1 => PolicyOwner::Lake,
        _ => PolicyOwner::Schema(-2 - key),
    }
}

impl Catalog {
    /// The policies as they hold now, after any renames and replacements. It writes nothing.
    pub fn stored_policies(&self, cancel: &Cancel) -> Result<StoredPolicies> {
        self.patiently(cancel, |_| {
            let mut rows = self.policy_rows()?;
            let namings = self.namings(&rows)?;
            self.follow(&mut rows, &namings)?;
            Ok(policies_of(rows, &namings))
        })
    }

    /// Changes any policies in one transaction, unless `check` refuses all policies as they would then be.
    /// `change` gives the new ones for the present ones. It returns the policies before and after.
    pub fn store_policies(
        &self,
        change: impl Fn(&StoredPolicies) -> Result<BTreeMap<PolicyOwner, Stated>>,
        check: impl Fn(&StoredPolicies, &StoredPolicies) -> Result<()>,
        dry_run: bool,
        cancel: &Cancel,
    ) -> Result<(StoredPolicies, StoredPolicies)> {
        let (before, after) = self.patiently(cancel, |_| {
            let stored = self.policy_rows()?;
            let mut rows = stored.clone();
            let namings = self.all_namings()?;
            self.follow(&mut rows, &namings)?;
            let before = policies_of(rows.clone(), &namings);
            for (owner, settings) in change(&before)? {
                let row = rows.entry(owner).or_default();
                if row.settings.expire_rows_by != settings.expire_rows_by {
                    row.expiring_column = None;
                }
                row.settings = settings;
            }
            self.follow(&mut rows, &namings)?;
            let after = policies_of(rows.clone(), &namings);
            check(&before, &after)?;
            if !dry_run {
                self.write_policy_rows(&stored, rows, &namings)?;
            }
            Ok((before, after))
        })?;
        // From now on a copy of the catalog would remove files too.
        if !dry_run && after.by_owner.values().any(has_retention) {
            self.try_to_mark_data_path(cancel);
        }
        Ok((before, after))
    }

    /// Stores the renames and replacements, whose history an expiry erases, and deletes the rows that have no more use.
    pub fn tidy_policies(&self, cancel: &Cancel) -> Result<()> {
        self.patiently(cancel, |_| {
            let stored = self.policy_rows()?;
            let mut rows = stored.clone();
            let namings = self.namings(&rows)?;
            self.follow(&mut rows, &namings)?;
            self.write_policy_rows(&stored, rows, &namings)
        })
    }

    /// Brings the rows up to date with the renames of tables and of columns.
    fn follow(&self, rows: &mut PolicyRows, namings: &[Naming]) -> Result<()> {
        follow_names(rows, namings);
        let is_by_column = |naming: &&Naming| {
            let row = rows.get(&PolicyOwner::Table(naming.table));
            naming.is_live && row.is_some_and(|row| row.settings.expire_rows_by.is_some())
        };
        let tables: Vec<TableId> = namings.iter().filter(is_by_column).map(|naming| naming.table).collect();
        if tables.is_empty() {
            return Ok(());
        }
        for (table, versions) in self.column_versions_of(&tables)? {
            let columns = SchemaHistory::of_all_snapshots(versions).at(SnapshotId(i64::MAX));
            rows.entry(PolicyOwner::Table(table)).and_modify(|row| row.follow_column(&columns));
        }
        Ok(())
    }

    fn policy_rows(&self) -> Result<PolicyRows> {
        let later_columns = match self.format_of_own_table(&POLICIES)? {
            0 => return Ok(PolicyRows::new()),
            1 => "'[]' AS table_names, NULL::BIGINT AS expiring_column",
            _ => "coalesce(table_names, '[]') AS table_names, expiring_column",
        };
        let sql = format!("SELECT table_id, settings, {later_columns} FROM {{lake}}.lake_compactor_policy");
        let rows = self.query(&sql, &[], |row| {
            let key: i64 = row.get("table_id")?;
            let unreadable = |cause: serde_json::Error| {
                Error::Lake(format!(
                    "the row for table_id {key} of {} in the catalog of '{}' cannot be read ({cause}); upgrade \
                     lake_compactor if a newer release wrote it, or else delete it and set the policy again",
                    POLICIES.name, self.lake.name
                ))
            };
            let settings = serde_json::from_str(row.get("settings")?).map_err(unreadable)?;
            let names = serde_json::from_str(row.get("table_names")?).map_err(unreadable)?;
            Ok((owner_of(key), PolicyRow { settings, names, expiring_column: row.get("expiring_column")? }))
        })?;
        Ok(rows.into_iter().collect())
    }

    /// The lake's own policy needs none.
    fn namings(&self, rows: &PolicyRows) -> Result<Vec<Naming>> {
        if rows.keys().all(|&owner| owner == PolicyOwner::Lake) { Ok(Vec::new()) } else { self.all_namings() }
    }

    fn all_namings(&self) -> Result<Vec<Naming>> {
        let sql = "SELECT table_id, schema_id, table_name, begin_snapshot, end_snapshot IS NULL AS is_live
                   FROM {lake}.ducklake_table ORDER BY begin_snapshot, table_id";
        self.query(sql, &[], |row| {
            let table = row.get("table_id")?;
            let name = (row.get("schema_id")?, row.get::<&str>("table_name")?.to_lowercase());
            Ok(Naming { table, name, begin: row.get("begin_snapshot")?, is_live: row.get("is_live")? })
        })
    }

    fn write_policy_rows(&self, stored: &PolicyRows, mut rows: PolicyRows, namings: &[Naming]) -> Result<()> {
        self.keep_rows_in_use(&mut rows, namings)?;
        let held = rows.iter().filter(|(_, row)| row.settings.no_cleanup == Some(true));
        self.note_held_folders(held.map(|(&owner, _)| owner).collect())?;
        if rows == *stored {
            return Ok(());
        }
        self.prepare_own_table(&POLICIES)?;
        let owners: BTreeSet<_> = stored.keys().chain(rows.keys()).collect();
        let internal = |error: serde_json::Error| Error::Internal(error.to_string());
        for owner in owners.into_iter().filter(|owner| stored.get(owner) != rows.get(owner)) {
            let key = key_of(*owner);
            self.execute("DELETE FROM {lake}.lake_compactor_policy WHERE table_id = $1", &[key.into()])?;
            if let Some(row) = rows.get(owner) {
                let settings = serde_json::to_string(&row.settings).map_err(internal)?;
                let names = serde_json::to_string(&row.names).map_err(internal)?;
                let column = row.expiring_column.map(|field| field.0);
                let sql = "INSERT INTO {lake}.lake_compactor_policy (table_id, settings, table_names, expiring_column)
                           VALUES ($1, $2, $3, $4::BIGINT)";
                self.execute(sql, &[key.into(), settings.into(), names.into(), column.into()])?;
            }
        }
        Ok(())
    }

    /// A dropped table's row stays while it holds files back, and while files that we replaced in it wait. It also
    /// stays until the table has expired, if it has not passed to another table.
    fn keep_rows_in_use(&self, rows: &mut PolicyRows, namings: &[Naming]) -> Result<()> {
        rows.retain(|_, row| row.settings != Stated::default());
        let retained: BTreeSet<_> = namings.iter().map(|naming| PolicyOwner::Table(naming.table)).collect();
        let mut in_use = BTreeSet::from([PolicyOwner::Lake]);
        in_use.extend(namings.iter().filter(|naming| naming.is_live).map(|naming| PolicyOwner::Table(naming.table)));
        for (&owner, row) in rows.iter() {
            if row.settings.no_cleanup == Some(true) || (retained.contains(&owner) && !row.has_passed_on()) {
                in_use.insert(owner);
            }
        }
        if rows.keys().all(|owner| in_use.contains(owner)) {
            return Ok(());
        }
        let sql = "SELECT schema_id FROM {lake}.ducklake_schema";
        in_use.extend(self.query(sql, &[], |row| row.get("schema_id").map(PolicyOwner::Schema))?);
        if self.has_own_table(&REPLACED)? {
            let sql = "SELECT DISTINCT table_id FROM {lake}.lake_compactor_replaced";
            in_use.extend(self.query(sql, &[], |row| row.get("table_id").map(PolicyOwner::Table))?);
        }
        rows.retain(|owner, _| in_use.contains(owner));
        Ok(())
    }
}

fn has_retention(policy: &Stated) -> bool {
    let Stated { expire_older_than, delete_older_than, orphans_older_than, cleaner_retention, .. } = policy;
    [expire_older_than, delete_older_than, orphans_older_than, cleaner_retention].iter().any(|age| age.is_some())
}

fn policies_of(rows: PolicyRows, namings: &[Naming]) -> StoredPolicies {
    let in_schemas = namings.iter().filter(|naming| rows.contains_key(&PolicyOwner::Schema(naming.name.0)));
    StoredPolicies {
        schema_of: in_schemas.map(|naming| (naming.table, naming.name.0)).collect(),
        by_owner: rows.into_iter().map(|(owner, row)| (owner, row.settings)).collect(),
    }
}
