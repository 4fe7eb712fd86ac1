//! Compares each input with its present state. The change log will not do, since expiry removes it.

use foldhash::HashMap;

use super::batch::{Change, Verdict};
use crate::catalog::{Catalog, InputsOf};
use crate::model::{Column, Deletes, FileId, Result, SchemaHistory, SnapshotId, TableId, Task};

impl Catalog {
    /// For each change, why it cannot be committed as it is.
    pub(super) fn objections(&self, changes: &[Change]) -> Result<Vec<Option<Verdict>>> {
        let mut present = self.present_deletes(&inputs_by_table(changes))?;
        let columns = self.columns_that_outputs_must_have(changes)?;
        let mut objections = Vec::with_capacity(changes.len());
        for Change { task, .. } in changes {
            let objection = objection(task, &present, &columns);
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

    /// An output that begins at the commit is read with today's columns. Those are given for each table that has one.
    fn columns_that_outputs_must_have(&self, changes: &[Change]) -> Result<HashMap<TableId, Vec<Column>>> {
        let begun_anew = changes.iter().filter(|change| !change.task.history.dates_rows());
        let tables: Vec<_> = begun_anew.map(|change| change.task.table().id).collect();
        let mut columns = HashMap::default();
        if tables.is_empty() {
            return Ok(columns);
        }
        for (table, versions) in self.column_versions_of(&tables)? {
            columns.insert(table, SchemaHistory::new(versions, SnapshotId(0)).at(SnapshotId(i64::MAX)));
        }
        Ok(columns)
    }
}

fn inputs_by_table<'a>(changes: &[Change<'a>]) -> Vec<InputsOf<'a>> {
    let mut by_table = HashMap::<TableId, InputsOf>::default();
    for Change { task, .. } in changes {
        let table = task.table();
        let inputs = by_table.entry(table.id).or_insert(InputsOf { table, files: Vec::new() });
        inputs.files.extend(task.inputs.iter().map(|input| input.id));
    }
    by_table.into_values().collect()
}

fn objection(
    task: &Task,
    present: &HashMap<FileId, Deletes>,
    columns: &HashMap<TableId, Vec<Column>>,
) -> Option<Verdict> {
    if let Some(gone) = task.inputs.iter().find(|input| !present.contains_key(&input.id)) {
        let path = &gone.stored.path;
        return Some(Verdict::Conflict(format!("another commit compacted, deleted or dropped '{path}' first")));
    }
    let has_these = |todays: &Vec<Column>| Column::all_stand_for(&task.columns, todays);
    if !task.history.dates_rows() && !columns.get(&task.table().id).is_some_and(has_these) {
        return Some(Verdict::Conflict("the table's columns were altered during the rewrite".into()));
    }
    if task.inputs.iter().any(|input| present[&input.id] != input.deletes) {
        return Some(Verdict::DeletesChanged(task.inputs.iter().map(|input| present[&input.id].clone()).collect()));
    }
    None
}
