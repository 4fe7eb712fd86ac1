//! What becomes of the inputs' catalog rows.
//!
//! Where history is kept, the inputs leave the catalog, be they files or inlined rows. Otherwise they stay, and only
//! those of their deletes leave that were folded into a new delete file.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::batch::{Batch, Change};
use crate::catalog::read::copied_rows;
use crate::catalog::read::files::inlined_deletes_table;
use crate::catalog::{Catalog, Statement, among_data_files, id_list};
use crate::model::{DataFile, Error, FileId, Result, SnapshotId, TableId, Timestamp};

/// The catalog tables that describe a data file's contents. No writer changes a row there.
const DESCRIPTIONS: [&str; 3] =
    ["ducklake_file_column_stats", "ducklake_file_variant_stats", "ducklake_file_partition_value"];

impl Catalog {
    /// Removes the statistics and the partition values of the replaced inputs, which is most of a commit's work.
    pub(super) fn remove_descriptions(&self, batch: &Batch) -> Result<()> {
        let ids: BTreeSet<_> = batch.replaced_inputs().map(|input| input.id).collect();
        let statements: Vec<_> = DESCRIPTIONS.iter().filter_map(|table| delete_by_data_file(table, &ids)).collect();
        self.execute_all(&statements)
    }

    /// Removes the rows that writers also change, and schedules the files that no row names any longer.
    pub(super) fn remove_inputs(&self, batch: &Batch, time: Timestamp) -> Result<()> {
        let mut delete_files = Vec::new();
        let mut with_inlined_deletes = BTreeMap::<TableId, Vec<FileId>>::new();
        for change in batch.changes {
            for input in inputs_whose_deletes_leave(change)? {
                delete_files.extend(&input.deletes.files);
                if !input.deletes.inlined.is_empty() {
                    with_inlined_deletes.entry(change.task.table().id).or_default().push(input.id);
                }
            }
        }
        let replaced: BTreeSet<_> = batch.replaced_inputs().map(|input| input.id).collect();
        let mut statements = Vec::from_iter(delete_by_data_file("ducklake_data_file", &replaced));
        if !delete_files.is_empty() {
            let sql = "DELETE FROM {lake}.ducklake_delete_file WHERE delete_file_id IN $1";
            statements.push(Statement::new(sql, [id_list(delete_files.iter().map(|file| file.id))]));
        }
        for (table, inputs) in with_inlined_deletes {
            let sql = format!("DELETE FROM {{lake}}.{} WHERE file_id IN $1", inlined_deletes_table(table));
            statements.push(Statement::new(sql, [id_list(inputs)]));
        }
        self.execute_all(&statements)?;
        let copies = copied_rows(batch.inlined_inputs());
        self.change_inlined_rows(&Vec::from_iter(copies.iter().map(|copied| self.removal_of(copied))))?;

        // One file can be imported several times, and then is still in use.
        let has_imports = batch.replaced_inputs().any(|input| input.mapping.is_some());
        let still_imported = if has_imports { self.imported_paths()? } else { HashSet::default() };
        let mut unused = Vec::new();
        for change in batch.changes.iter().filter(|change| change.task.history.replaces_inputs()) {
            for input in change.task.rewritten_files() {
                if batch.may_remove(change, input) && !still_imported.contains(&input.stored.path) {
                    unused.push((input.id, input.stored.path.as_str()));
                }
            }
        }
        unused.extend(delete_files.iter().map(|file| (file.id, file.stored.path.as_str())));
        self.schedule(unused.into_iter(), time)
    }
}

/// Ends the retained inputs and their delete files. One that a DELETE has emptied meanwhile has ended already.
pub(super) fn end_retained_inputs(batch: &Batch, snapshot: SnapshotId) -> Vec<Statement> {
    let live = batch.retained_inputs().filter(|input| input.deletes.emptied.is_none());
    let ids: Vec<_> = live.map(|input| input.id).collect();
    if ids.is_empty() {
        return Vec::new();
    }
    let end_rows_of = |table| {
        let sql =
            format!("UPDATE {{lake}}.{table} SET end_snapshot = $1 WHERE data_file_id IN $2 AND end_snapshot IS NULL");
        Statement::new(sql, [snapshot.0.into(), id_list(ids.iter().copied())])
    };
    vec![end_rows_of("ducklake_data_file"), end_rows_of("ducklake_delete_file")]
}

/// Ends the delete files that get a successor.
pub(super) fn end_succeeded_deletes(batch: &Batch, snapshot: SnapshotId) -> Option<Statement> {
    let files = batch.inputs_with_expired_rows().filter_map(|input| input.deletes.files.last());
    let ids: Vec<_> = files.map(|file| file.id).collect();
    let sql = "UPDATE {lake}.ducklake_delete_file SET end_snapshot = $1 WHERE delete_file_id IN $2";
    (!ids.is_empty()).then(|| Statement::new(sql, [snapshot.0.into(), id_list(ids)]))
}

fn inputs_whose_deletes_leave<'a>(change: &Change<'a>) -> Result<Vec<&'a DataFile>> {
    let Change { task, rewritten } = *change;
    if task.history.replaces_inputs() {
        return Ok(task.rewritten_files().collect());
    }
    if rewritten.successor.is_some() {
        return Ok(Vec::new());
    }
    let folded: foldhash::HashMap<_, _> = rewritten.folded.iter().map(|(input, file)| (*input, file)).collect();
    let mut inputs = Vec::new();
    for input in &task.inputs {
        match folded.get(&input.id) {
            Some(file) if Some(file.last) < input.deletes.last() => return Err(not_folded(input)),
            Some(_) => inputs.push(input),
            None if input.deletes.inlined.is_empty() || input.deletes.emptied.is_some() => {}
            None => return Err(not_folded(input)),
        }
    }
    Ok(inputs)
}

/// Committing would lose deletes from history, or let a later flush show the file's rows twice there.
fn not_folded(input: &DataFile) -> Error {
    Error::Internal(format!("the inlined deletes of '{}' are not all in its new delete file", input.stored.path))
}

fn delete_by_data_file(table: &str, ids: &BTreeSet<FileId>) -> Option<Statement> {
    let (condition, parameters) = among_data_files(ids)?;
    Some(Statement::new(format!("DELETE FROM {{lake}}.{table} WHERE {condition}"), parameters))
}
