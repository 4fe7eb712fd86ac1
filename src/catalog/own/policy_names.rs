//! How a table's policy follows it through renames, and passes to the table that takes its name. DuckLake does not
//! tell us of either, so both are read from the history of `ducklake_table`. Pure functions.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::model::{Column, FieldId, PolicyOwner, SnapshotId, Stated, TableId};

/// A schema's id, and a table's name in lower case.
pub(super) type Name = (i64, String);

/// A row of `ducklake_table`: a table was created under this name, or renamed to it.
pub(super) struct Naming {
    pub table: TableId,
    pub name: Name,
    pub begin: SnapshotId,
    pub is_live: bool,
}

/// A row of our table of policies.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct PolicyRow {
    pub settings: Stated,
    /// The names that its table has had since it got the policy. They are stored since expiry erases the history.
    pub names: Vec<HeldName>,
    /// The column that `expire_rows_by` named when it was stored. `None` until that has been looked up.
    pub expiring_column: Option<FieldId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct HeldName {
    name: Name,
    since: SnapshotId,
    /// Whether another table has taken it since. A policy passes on only once under each name.
    is_taken: bool,
}

pub(super) type PolicyRows = BTreeMap<PolicyOwner, PolicyRow>;

impl PolicyRow {
    pub fn has_passed_on(&self) -> bool {
        self.names.iter().any(|held| held.is_taken)
    }

    /// Gives `expire_rows_by` the name that its column has among these. Once the column is dropped, the setting gets a
    /// name that fits none, since rows must not expire by another column that takes the old one.
    pub fn follow_column(&mut self, columns: &[Column]) {
        let Some(name) = &mut self.settings.expire_rows_by else { return };
        let Some(field) = self.expiring_column else {
            self.expiring_column = Column::typed_as(columns, name).map(|column| column.id);
            return;
        };
        match columns.iter().find(|column| column.id == field) {
            Some(column) if Column::typed_as(columns, name) == Some(column) => {}
            Some(column) => name.clone_from(&column.name),
            None => {
                name.push_str(" (dropped)");
                self.expiring_column = None;
            }
        }
    }
}

/// Brings the rows up to date with the namings, which come oldest first. Doing it again changes nothing.
pub(super) fn follow_names(rows: &mut PolicyRows, namings: &[Naming]) {
    let live: HashMap<TableId, &Naming> =
        namings.iter().filter(|naming| naming.is_live).map(|naming| (naming.table, naming)).collect();
    let mut holders = HashMap::<Name, (PolicyOwner, SnapshotId)>::default();
    for (&owner, row) in rows.iter() {
        let held = row.names.iter().filter(|held| !held.is_taken);
        holders.extend(held.map(|held| (held.name.clone(), (owner, held.since))));
    }
    for naming in namings {
        let owner = PolicyOwner::Table(naming.table);
        let is_news = rows.get(&owner).is_some_and(|row| match row.names.last() {
            Some(last) => naming.begin > last.since,
            // The names that a table had before its policy was stored say nothing about the policy.
            None => naming.is_live || !live.contains_key(&naming.table),
        });
        let giver = holders.get(&naming.name).filter(|&&(giver, since)| giver != owner && since < naming.begin);
        let inherited = giver.and_then(|(giver, _)| rows.get_mut(giver)).map(|row| pass_on(row, &naming.name));
        if let Some(inherited) = &inherited {
            holders.remove(&naming.name);
            // A table keeps a policy of its own, but taking a name must not lift a hold.
            if let (Some(true), Some(own)) = (inherited.settings.no_cleanup, rows.get_mut(&owner)) {
                own.settings.no_cleanup = Some(true);
            }
        }
        if is_news || (inherited.is_some() && !rows.contains_key(&owner)) {
            let row = rows.entry(owner).or_insert_with(|| inherited.unwrap_or_default());
            row.names.retain(|held| held.name != naming.name);
            row.names.push(HeldName { name: naming.name.clone(), since: naming.begin, is_taken: false });
            holders.insert(naming.name.clone(), (owner, naming.begin));
        }
    }
    align_with_successors(rows, &live);
}

fn pass_on(row: &mut PolicyRow, name: &Name) -> PolicyRow {
    for held in row.names.iter_mut().filter(|held| held.name == *name) {
        held.is_taken = true;
    }
    PolicyRow { settings: row.settings.clone(), ..PolicyRow::default() }
}

/// Nobody can name a replaced table to change its policy, so its files go by that of the table which has its name.
fn align_with_successors(rows: &mut PolicyRows, live: &HashMap<TableId, &Naming>) {
    let live_by_name: HashMap<&Name, TableId> = live.values().map(|naming| (&naming.name, naming.table)).collect();
    let mut aligned = Vec::new();
    for (&owner, row) in rows.iter() {
        if let PolicyOwner::Table(table) = owner
            && !live.contains_key(&table)
            && let Some(&successor) = row.names.iter().find_map(|held| live_by_name.get(&held.name))
        {
            let settings = rows.get(&PolicyOwner::Table(successor)).map(|row| row.settings.clone());
            aligned.push((owner, PolicyRow { settings: settings.unwrap_or_default(), ..row.clone() }));
        }
    }
    rows.extend(aligned);
}
