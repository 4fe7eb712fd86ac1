//! A commit's note of the files that it replaces.

use super::batch::{Batch, Change};
use crate::catalog::own::replaced::REPLACED;
use crate::catalog::{Catalog, Dialect, Statement, id_list};
use crate::model::{Claim, FileId, Result};

impl Catalog {
    /// Part of a commit, so that neither a crash nor an abort can come between the two. It notes the inputs for the
    /// cleaner, on a lake that has one, and adds them to the request that this catalog works for.
    pub(super) fn note_replaced(&self, batch: &Batch) -> Result<()> {
        self.note_imported_inputs(batch)?;
        if !self.has_own_table(&REPLACED)? {
            return Ok(());
        }
        if let Some(claim) = &self.claim {
            self.add_to_request(claim, batch)?;
        }
        let files = id_list(batch.changes.iter().flat_map(|change| files_to_clean_up(batch, change)));
        let mut inputs = batch.changes.iter().flat_map(|change| &change.task.inputs);
        let mut kinds = vec![("ducklake_data_file", "data_file_id")];
        if inputs.any(|input| !input.deletes.files.is_empty()) {
            kinds.push(("ducklake_delete_file", "delete_file_id"));
        }
        let request = self.claim.as_ref().map(|claim| claim.request.0);
        let mut statements = Vec::new();
        for (table, id) in kinds {
            let sql = format!(
                "INSERT INTO {{lake}}.lake_compactor_replaced (file_id, table_id, request_id)
                 SELECT {id}, table_id, $2::BIGINT FROM {{lake}}.{table} WHERE {id} IN $1"
            );
            statements.push(Statement::new(sql, [files.clone(), request.into()]));
        }
        self.execute_all(&statements)
    }

    fn note_imported_inputs(&self, batch: &Batch) -> Result<()> {
        let (mut handed_over, mut kept) = (Vec::new(), Vec::new());
        for change in batch.changes {
            for input in change.task.rewritten_files().filter(|input| input.mapping.is_some()) {
                if batch.may_remove(change, input) { handed_over.push(input.id) } else { kept.push(input.id) }
            }
        }
        self.note_imports(handed_over, true)?;
        self.note_imports(kept, false)
    }

    fn add_to_request(&self, claim: &Claim, batch: &Batch) -> Result<()> {
        if self.lake.dialect == Dialect::Postgres {
            // A commit sees other commits there. Without this lock we could overwrite an abort that came between
            // our reading the request and our writing it.
            let sql = "UPDATE {lake}.lake_compactor_request SET id = id WHERE id = $1";
            self.execute(sql, &[claim.request.0.into()])?;
        }
        self.change_claimed(claim, |request| {
            let totals = &mut request.totals;
            for change @ Change { task, rewritten } in batch.changes {
                totals.files_in += task.rewritten_files().count() as u64;
                totals.files_out += rewritten.outputs.len() as u64;
                totals.bytes_in += task.input_bytes();
                totals.bytes_out += rewritten.bytes();
                if !task.history.ends_inputs() {
                    totals.freed += files_to_clean_up(batch, change).len() as u64;
                }
            }
        })
    }
}

fn files_to_clean_up(batch: &Batch, change: &Change) -> Vec<FileId> {
    let mut files = Vec::new();
    // Rows that expire are deleted as by a DELETE, whose files go by `delete_older_than` alone.
    if change.task.history.expires_rows() {
        return files;
    }
    files.extend(change.task.rewritten_files().filter(|input| batch.may_remove(change, input)).map(|input| input.id));
    for input in &change.task.inputs {
        files.extend(input.deletes.files.iter().map(|file| file.id));
    }
    files
}
