//! The stored policies of a lake and of its tables.

use std::collections::BTreeMap;

use super::own_tables::OwnTable;
use crate::catalog::Catalog;
use crate::model::{Cancel, Error, PolicySettings, Result, TableId};

const POLICIES: OwnTable = OwnTable {
    name: "lake_compactor_policy",
    steps: &["CREATE TABLE {lake}.lake_compactor_policy (table_id BIGINT PRIMARY KEY, settings VARCHAR NOT NULL)"],
};

/// Stands for the lake in the primary key, which cannot be NULL.
const WHOLE_LAKE: TableId = TableId(-1);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredPolicies {
    pub lake: PolicySettings,
    /// By id, so that a policy follows its table through a rename. Dropped tables may be among them.
    pub tables: BTreeMap<TableId, PolicySettings>,
}

impl StoredPolicies {
    /// The table's settings over the lake's.
    pub fn of(&self, table: TableId) -> PolicySettings {
        self.tables.get(&table).cloned().unwrap_or_default().over(&self.lake)
    }

    /// What is stored for just this table, or for the lake.
    pub fn entry(&mut self, table: Option<TableId>) -> &mut PolicySettings {
        match table {
            Some(table) => self.tables.entry(table).or_default(),
            None => &mut self.lake,
        }
    }
}

impl Catalog {
    pub fn stored_policies(&self, cancel: &Cancel) -> Result<StoredPolicies> {
        self.patiently(cancel, |_| self.read_policies())
    }

    /// Replaces what is stored for a table, or for the lake, by what `change` makes of the present policies.
    pub fn store_policy(
        &self,
        table: Option<TableId>,
        change: impl Fn(StoredPolicies) -> Result<PolicySettings>,
        cancel: &Cancel,
    ) -> Result<PolicySettings> {
        self.patiently(cancel, |_| {
            let settings = change(self.read_policies()?)?;
            self.prepare_own_table(&POLICIES)?;
            let json = serde_json::to_string(&settings).map_err(|error| Error::Internal(error.to_string()))?;
            let row = [table.unwrap_or(WHOLE_LAKE).0.into(), json.into()];
            self.execute("DELETE FROM {lake}.lake_compactor_policy WHERE table_id = $1", &row)?;
            if settings != PolicySettings::default() {
                self.execute("INSERT INTO {lake}.lake_compactor_policy (table_id, settings) VALUES ($1, $2)", &row)?;
            }
            Ok(settings)
        })
    }

    fn read_policies(&self) -> Result<StoredPolicies> {
        let mut policies = StoredPolicies::default();
        if self.has_own_table(&POLICIES)? {
            self.for_each("SELECT table_id, settings FROM {lake}.lake_compactor_policy", &[], |mut row| {
                let table: TableId = row.next()?;
                let settings = serde_json::from_str(row.next()?).map_err(|cause| {
                    let (name, lake) = (POLICIES.name, &self.lake.name);
                    Error::Lake(format!(
                        "the row for table_id {table} of {name} in the catalog of '{lake}' cannot be read ({cause}); \
                         delete it, and set the policy again"
                    ))
                })?;
                if table == WHOLE_LAKE {
                    policies.lake = settings;
                } else {
                    policies.tables.insert(table, settings);
                }
                Ok(())
            })?;
        }
        Ok(policies)
    }
}
