//! The part of a lake that upkeep is about, and whose a file is.

use std::collections::BTreeMap;

use crate::catalog::{Catalog, ScheduledFile, Scope};
use crate::model::{Cancel, Result, Table, TableId};

pub struct Extent {
    /// Those whose `auto_compact` is off are among them.
    pub tables: Vec<Table>,
    /// Only then does it include dropped tables, and files outside every table's folder.
    pub is_whole_lake: bool,
    place_by_id: BTreeMap<TableId, usize>,
    place_by_folder: BTreeMap<String, usize>,
}

impl Extent {
    pub fn new(tables: Vec<Table>, is_whole_lake: bool) -> Self {
        let mut place_by_id = BTreeMap::new();
        let mut place_by_folder = BTreeMap::new();
        for (place, table) in tables.iter().enumerate() {
            place_by_id.insert(table.id, place);
            place_by_folder.insert(table.folder.replace('\\', "/"), place);
        }
        Self { tables, is_whole_lake, place_by_id, place_by_folder }
    }

    pub fn of(catalog: &Catalog, scope: &Scope, cancel: &Cancel) -> Result<Self> {
        Ok(Self::new(catalog.tables(scope, cancel)?, scope.is_whole_lake()))
    }

    pub fn table(&self, id: TableId) -> Option<&Table> {
        self.place_by_id.get(&id).map(|&place| &self.tables[place])
    }

    /// The table with the innermost folder that holds this path.
    pub fn table_at(&self, path: &str) -> Option<&Table> {
        let path = path.replace('\\', "/");
        for (separator, _) in path.rmatch_indices('/') {
            if let Some(&place) = self.place_by_folder.get(&path[..=separator]) {
                return Some(&self.tables[place]);
            }
        }
        None
    }

    /// DuckLake's schedule does not say whose a file is, so its folder decides. An imported file can be anywhere.
    pub fn table_of(&self, file: &ScheduledFile) -> Option<&Table> {
        match file.import.and_then(|import| import.table) {
            Some(table) => self.table(table),
            None => self.table_at(&file.path).or_else(|| self.table(file.replaced_in?)),
        }
    }

    /// The table whose policy holds for a file. That of a dropped table holds for what we know to be its files.
    pub fn policy_table_of(&self, file: &ScheduledFile) -> Option<TableId> {
        let noted = file.import.and_then(|import| import.table).or(file.replaced_in);
        self.table_of(file).map(|table| table.id).or(noted)
    }

    /// Whether it includes a file of this table, or one of no live table.
    pub fn includes(&self, table: Option<&Table>) -> bool {
        self.is_whole_lake || table.is_some()
    }
}
