//! Compares each input with its present state. The change log will not do, since expiry removes it.

use foldhash::{HashMap, HashSet};

use super::batch::{Change, Verdict};
use crate::catalog::{Catalog, InputsOf, table_list};
use crate::model::{Cancel, Column, Deletes, FileId, Pin, Result, SchemaHistory, SnapshotId, TableId, Task};

impl Catalog {
    /// For each change, why it cannot be committed as it is.
    pub(super) fn objections(&self, changes: &[Change]) -> Result<Vec<Option<Verdict>>> {
        let mut present = self.present_deletes(&inputs_by_table(changes))?;
        present.extend(self.present_inlined_rows(changes)?);
        let columns = self.columns_that_outputs_must_have(changes)?;
        let slowest_reader = self.slowest_reader(&Cancel::default())?;
        let mut objections = Vec::with_capacity(changes.len());
        for Change { task, .. } in changes {
            let objection = slowest_reader
                .as_ref()
                .and_then(|pin| objection_of(pin, task))
                .or_else(|| objection(task, &present, &columns));
            if objection.is_none() {
                // A task that is in the batch twice must find its inputs gone the second time.
                for input in &task.inputs {
                    present.remove(&input.id);
                }
            }
            objections.push(objection);
        }
        Ok(objections)
    }

    /// As `present_deletes`, for the inputs that stand for inlined rows. Dropping a table leaves its inlined rows.
    fn present_inlined_rows(&self, changes: &[Change]) -> Result<HashMap<FileId, Deletes>> {
        let mut tasks: Vec<&Task> = changes.iter().map(|change| change.task).collect();
        tasks.retain(|task| task.takes_inlined_rows());
        if tasks.is_empty() {
            return Ok(HashMap::default());
        }
        let sql = "SELECT table_id FROM {lake}.ducklake_table WHERE end_snapshot IS NULL AND table_id IN $1";
        let tables = table_list(tasks.iter().map(|task| task.table().id));
        let live: HashSet<TableId> = self.query(sql, &[tables], |row| row.get("table_id"))?.into_iter().collect();
        tasks.retain(|task| live.contains(&task.table().id));
        let files: Vec<_> = tasks.iter().flat_map(|task| task.inlined_inputs()).collect();
        self.deletes_of_copies(&files, &Cancel::default())
    }

    /// An output that begins at the commit is read with today's columns. Those are given for each table that has one.
    fn columns_that_outputs_must_have(&self, changes: &[Change]) -> Result<HashMap<TableId, Vec<Column>>> {
        let begun_anew = changes.iter().filter(|change| change.task.history.ends_inputs());
        let tables: Vec<_> = begun_anew.map(|change| change.task.table().id).collect();
        let mut columns = HashMap::default();
        if tables.is_empty() {
            return Ok(columns);
        }
        for (table, versions) in self.column_versions_of(&tables)? {
            columns.insert(table, SchemaHistory::of_all_snapshots(versions).at(SnapshotId(i64::MAX)));
        }
        Ok(columns)
    }
}

fn inputs_by_table<'a>(changes: &[Change<'a>]) -> Vec<InputsOf<'a>> {
    let mut by_table = HashMap::<TableId, InputsOf>::default();
    for Change { task, .. } in changes {
        let table = task.table();
        let inputs = by_table.entry(table.id).or_insert(InputsOf { table, files: Vec::new() });
        inputs.files.extend(task.inputs.iter().filter(|input| input.inlined.is_none()).map(|input| input.id));
    }
    by_table.into_values().collect()
}

/// The pin of a reader of the change feed may have been set after the task was planned.
fn objection_of(pin: &Pin, task: &Task) -> Option<Verdict> {
    let merges_unread_rows = task.history.dates_rows() && task.inputs.iter().any(|input| input.last > pin.snapshot);
    merges_unread_rows.then(|| Verdict::Conflict(format!("its rows must wait: {}", pin.why_it_holds_rows())))
}

fn objection(
    task: &Task,
    present: &HashMap<FileId, Deletes>,
    columns: &HashMap<TableId, Vec<Column>>,
) -> Option<Verdict> {
    if let Some(gone) = task.inputs.iter().find(|input| !present.contains_key(&input.id)) {
        if gone.inlined.is_some() {
            return Some(Verdict::Conflict("another commit flushed or dropped its inlined rows first".into()));
        }
        let path = &gone.stored.path;
        return Some(Verdict::Conflict(format!("another commit compacted, deleted or dropped '{path}' first")));
    }
    let has_these = |todays: &Vec<Column>| Column::all_stand_for(&task.columns, todays);
    if task.history.ends_inputs() && !columns.get(&task.table().id).is_some_and(has_these) {
        return Some(Verdict::Conflict("the table's columns were altered during the rewrite".into()));
    }
    if task.inputs.iter().any(|input| present[&input.id] != input.deletes) {
        return Some(Verdict::DeletesChanged(task.inputs.iter().map(|input| present[&input.id].clone()).collect()));
    }
    None
}
