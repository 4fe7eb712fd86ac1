//! What a file's folder and name tell: whose it is, and whether the lake wrote it.

use foldhash::HashMap;

use crate::catalog::Catalog;
use crate::model::{Cancel, PolicyOwner, Result, StoredPolicies, TableId};
use crate::storage::spelling::{below, has_lake_name};

/// The folders of a lake's schemas and tables, dropped ones included. Each is relative to the data path. One that
/// replaces another, or takes its name, gets its folder too.
pub struct Folders {
    data_path: String,
    schemas: HashMap<String, Vec<i64>>,
    tables: HashMap<String, Vec<TableId>>,
}

impl Folders {
    pub fn read(catalog: &Catalog, cancel: &Cancel) -> Result<Self> {
        let all =
            catalog.patiently(cancel, |_| Ok([catalog.folders_of_owners()?, catalog.once_held_folders()?].concat()))?;
        let mut folders =
            Self { data_path: catalog.lake.data_path.clone(), schemas: HashMap::default(), tables: HashMap::default() };
        for (owner, folder) in all {
            match owner {
                PolicyOwner::Schema(schema) => folders.schemas.entry(folder).or_default().push(schema),
                PolicyOwner::Table(table) => folders.tables.entry(folder).or_default().push(table),
                PolicyOwner::Lake => {}
            }
        }
        Ok(folders)
    }

    /// Whether the schema whose folder holds this file has `no_cleanup`. A dropped schema cannot be named, so the
    /// newest of that folder to say anything about it decides.
    pub(super) fn is_in_held_schema(&self, path: &str, stored: &StoredPolicies) -> bool {
        let schemas = self.table_folder_of(path).and_then(|folder| self.schemas.get(parent_of(&folder)));
        let stated = |&id: &i64| Some((id, stored.by_owner.get(&PolicyOwner::Schema(id))?.no_cleanup?));
        schemas.into_iter().flatten().filter_map(stated).max().is_some_and(|(_, is_held)| is_held)
    }

    /// The tables whose folder holds this file, directly or in the folder of a partition.
    pub fn tables_at(&self, path: &str) -> &[TableId] {
        self.table_folder_of(path).and_then(|folder| self.tables.get(&folder)).map_or(&[], Vec::as_slice)
    }

    /// Whether a file has a name and a place that this lake gives. A lake whose data path lies inside ours has its
    /// files further down. The table may be unknown, as after a CREATE TABLE that never committed.
    pub fn may_have_written(&self, path: &str) -> bool {
        let Some(folder) = self.table_folder_of(path).filter(|_| has_lake_name(path)) else { return false };
        folder.is_empty()
            || self.tables.contains_key(&folder)
            || self.schemas.contains_key(&folder)
            || self.schemas.contains_key(parent_of(&folder))
    }

    /// As `may_have_written`, for a file that the catalog has named. Expiry may have taken its schema since.
    pub fn may_have_written_in_any_schema(&self, path: &str) -> bool {
        let is_two_deep = self.table_folder_of(path).is_some_and(|folder| folder.matches('/').count() == 2);
        self.may_have_written(path) || (has_lake_name(path) && is_two_deep)
    }

    /// The file's folder, less those of partitions. `None` outside the data path.
    fn table_folder_of(&self, path: &str) -> Option<String> {
        let path = below(&self.data_path, path)?;
        let mut folder = parent_of(&path);
        while !self.tables.contains_key(folder) && folder[parent_of(folder).len()..].contains('=') {
            folder = parent_of(folder);
        }
        Some(folder.into())
    }
}

/// It ends in a separator, or is empty.
fn parent_of(path: &str) -> &str {
    let end = path.trim_end_matches('/').rfind('/').map_or(0, |separator| separator + 1);
    &path[..end]
}
