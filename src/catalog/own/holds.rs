//! The folders of the tables and schemas that have `no_cleanup`. A hold outlasts a DROP, but DuckLake's row of the
//! folder goes with the next expiry.

use super::own_tables::OwnTable;
use crate::catalog::Catalog;
use crate::catalog::read::tables::path_under;
use crate::model::{PolicyOwner, Result, TableId};
use crate::storage::spelling::below;

const HOLDS: OwnTable = OwnTable {
    name: "lake_compactor_hold",
    steps: &["CREATE TABLE {lake}.lake_compactor_hold (table_id BIGINT, schema_id BIGINT, folder VARCHAR NOT NULL)"],
};

impl Catalog {
    /// Notes the folders of those of these that have none noted yet, inside the open transaction.
    pub(super) fn note_held_folders(&self, mut held: Vec<PolicyOwner>) -> Result<()> {
        held.retain(|&owner| owner != PolicyOwner::Lake);
        if !held.is_empty() {
            let noted = self.once_held_folders()?;
            held.retain(|owner| noted.iter().all(|(noted, _)| noted != owner));
        }
        if held.is_empty() {
            return Ok(());
        }
        self.prepare_own_table(&HOLDS)?;
        for (owner, folder) in self.folders_of_owners()?.into_iter().filter(|(owner, _)| held.contains(owner)) {
            let (table, schema) = match owner {
                PolicyOwner::Table(table) => (Some(table.0), None),
                PolicyOwner::Schema(schema) => (None, Some(schema)),
                PolicyOwner::Lake => continue,
            };
            let sql = "INSERT INTO {lake}.lake_compactor_hold (table_id, schema_id, folder) VALUES ($1, $2, $3)";
            self.execute(sql, &[table.into(), schema.into(), folder.into()])?;
        }
        Ok(())
    }

    /// Relative to the data path. The hold may have been lifted since.
    pub(in crate::catalog) fn once_held_folders(&self) -> Result<Vec<(PolicyOwner, String)>> {
        if !self.has_own_table(&HOLDS)? {
            return Ok(Vec::new());
        }
        let sql = "SELECT table_id, coalesce(schema_id, 0) AS schema_id, folder FROM {lake}.lake_compactor_hold";
        self.query(sql, &[], |row| {
            let (table, schema): (Option<TableId>, i64) = (row.get("table_id")?, row.get("schema_id")?);
            Ok((table.map_or(PolicyOwner::Schema(schema), PolicyOwner::Table), row.get("folder")?))
        })
    }

    /// The folders in the data path that DuckLake still knows, relative to it.
    pub(in crate::catalog) fn folders_of_owners(&self) -> Result<Vec<(PolicyOwner, String)>> {
        let data_path = &self.lake.data_path;
        let sql = "SELECT schema_id, path, path_is_relative FROM {lake}.ducklake_schema";
        let mut folders =
            self.query(sql, &[], |row| Ok((PolicyOwner::Schema(row.get("schema_id")?), path_under(data_path, row)?)))?;
        folders.extend(self.folders_of_all_tables()?.into_iter().map(|(id, folder)| (PolicyOwner::Table(id), folder)));
        Ok(folders.into_iter().filter_map(|(owner, folder)| Some((owner, below(data_path, &folder)?))).collect())
    }
}
