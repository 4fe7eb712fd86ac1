//! A commit's note of the files that it replaces.

use crate::catalog::own::replaced::REPLACED;
use crate::catalog::read::files::id_list;
use crate::catalog::{Batch, Catalog, Change};
use crate::model::{Kind, Result, Table};

impl Catalog {
    /// Part of a commit, so that neither a crash nor an abort can come between the two. It notes the inputs for the
    /// cleaner, on a lake that has one, and adds them to the request that this catalog works for.
    pub(in crate::catalog) fn note_replaced(&self, table: &Table, batch: &Batch) -> Result<()> {
        if !self.has_own_table(&REPLACED)? {
            return Ok(());
        }
        let deletes = batch.inputs().flat_map(|input| &input.deletes.files).map(|file| file.id);
        let files: Vec<_> = batch.disposable().map(|input| input.id).chain(deletes).collect();
        if let Some(claim) = &self.claim {
            self.change_claimed(claim, |request| {
                let totals = &mut request.totals;
                for Change { task, rewritten } in batch.changes {
                    totals.files_in += task.inputs.len() as u64;
                    totals.files_out += rewritten.outputs.len() as u64;
                    totals.bytes_in += task.input_bytes();
                    totals.bytes_out += rewritten.files().map(|file| file.size).sum::<u64>();
                }
                if batch.changes.iter().any(|change| change.task.kind() == Kind::Minor) {
                    totals.freed += files.len() as u64;
                }
            })?;
        }
        let sql = "INSERT INTO {lake}.lake_compactor_replaced (file_id, table_id, request_id)
                   SELECT id, $2, $3::BIGINT FROM $1 AS files(id)";
        let request = self.claim.as_ref().map(|claim| claim.request.0);
        self.execute(sql, &[id_list(files), table.id.0.into(), request.into()])
    }
}
