//! The present state of a commit's inputs, read inside its transaction.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::files::TablesById;
use crate::catalog::connect::{Catalog, among_data_files};
use crate::host::Value;
use crate::model::{Deletes, FileId, Result, SnapshotId, Table, TableId, sql};

/// Some data files of one table.
pub struct InputsOf<'a> {
    pub table: &'a Table,
    pub files: Vec<FileId>,
}

/// The changes by which a snapshot ends a file for another reason than that its rows were deleted.
const OTHER_ENDINGS: [&str; 5] =
    ["rewrite_delete", "merge_adjacent", "compacted_table", "inline_flush", "dropped_table"];

struct FileRow {
    id: FileId,
    table: TableId,
    end: Option<SnapshotId>,
}

impl Catalog {
    /// The deletes that each input has now, in about five queries. An input whose last rows a DELETE has taken is
    /// there, with `emptied` set. One that was compacted or dropped is not.
    pub(in crate::catalog) fn present_deletes(&self, inputs: &[InputsOf]) -> Result<HashMap<FileId, Deletes>> {
        let ids: BTreeSet<FileId> = inputs.iter().flat_map(|of_table| &of_table.files).copied().collect();
        let (Some((condition, parameters)), Some(&first), Some(&last)) =
            (among_data_files(&ids), ids.first(), ids.last())
        else {
            return Ok(HashMap::default());
        };
        let sql =
            format!("SELECT data_file_id, table_id, end_snapshot FROM {{lake}}.ducklake_data_file WHERE {condition}");
        let rows = self.query(&sql, &parameters, |row| {
            Ok(FileRow { id: row.get("data_file_id")?, table: row.get("table_id")?, end: row.get("end_snapshot")? })
        })?;

        let tables = TablesById::new(inputs.iter().map(|of_table| of_table.table));
        let mut delete_rows = self.delete_rows(&tables, &(first..=last))?;
        let mut deletes = HashMap::default();
        for table in tables.ids() {
            deletes.extend(delete_rows.take(table)?);
        }
        let changes = self.changes_in(rows.iter().filter_map(|row| row.end).collect())?;

        let mut present = HashMap::default();
        for FileRow { id, table, end } in rows {
            let was_emptied = |end| changes.get(&end).is_some_and(|changes| only_deleted_from(table, changes));
            if tables.get(table).is_ok() && end.is_none_or(was_emptied) {
                present.insert(id, Deletes { emptied: end, ..deletes.remove(&id).unwrap_or_default() });
            }
        }
        Ok(present)
    }

    /// The tokens of each snapshot's changes, such as `deleted_from_table:7`. An expired snapshot has no entry.
    fn changes_in(&self, snapshots: HashSet<SnapshotId>) -> Result<HashMap<SnapshotId, HashSet<String>>> {
        let mut changes = HashMap::default();
        if snapshots.is_empty() {
            return Ok(changes);
        }
        let sql = "SELECT snapshot_id, coalesce(changes_made, '') AS changes FROM {lake}.ducklake_snapshot_changes
                   JOIN {lake}.ducklake_snapshot USING (snapshot_id) WHERE snapshot_id IN $1";
        let listed = Value::List(snapshots.iter().map(|snapshot| snapshot.0.into()).collect());
        self.for_each(sql, &[listed], |row| {
            let snapshot = row.get("snapshot_id")?;
            changes.insert(snapshot, sql::split(row.get("changes")?, ',').map(String::from).collect());
            Ok(())
        })?;
        Ok(changes)
    }
}

/// Whether a DELETE is the only one of a snapshot's changes that can have ended a file of the table.
fn only_deleted_from(table: TableId, changes: &HashSet<String>) -> bool {
    let has = |change: &str| changes.contains(&format!("{change}:{table}"));
    has("deleted_from_table") && !OTHER_ENDINGS.into_iter().any(has)
}
