//! The tasks of a repair that commit as a compaction does: they end an unreadable file, or record deletes once.

use std::sync::Arc;

use roaring::RoaringTreemap;

use super::commit::Provenance;
use super::compactor::Compactor;
use super::flush::unplanned_task;
use super::pools;
use super::rebuild::{Temporary, joining};
use super::task_ending::{Ended, Executed};
use crate::catalog::Listing;
use crate::model::{Column, DataFile, History, Outcome, Partition, Result, Rewritten, Task};
use crate::rewrite::Execution;

impl Compactor {
    /// Ends a file. Its rows outside the `unreadable` row groups go into a new one.
    pub fn salvage(
        &self,
        listing: &Listing,
        partition: &Partition,
        file: &DataFile,
        unreadable: &RoaringTreemap,
    ) -> Result<Vec<Outcome>> {
        if unreadable.len() == file.rows {
            return self.execute(vec![task_on(listing, partition, file, History::FilesExpired, "unreadable")]);
        }
        let task = task_on(listing, partition, file, History::BegunAnew, "some of its row groups are unreadable");
        let written = Ok(self.copy_readable_rows(listing, &task, unreadable)?);
        let mut executed = Executed { number: 0, task, bad_files: Vec::new(), written };
        pools::sync(&self.rewriter, &mut executed);
        Ok(self.committer(Provenance::ThisCall).commit(vec![executed]).iter().flat_map(Ended::outcomes).collect())
    }

    /// The rows are first copied in the file's own schema. For a cast DuckDB would read the damaged row groups too.
    fn copy_readable_rows(&self, listing: &Listing, task: &Task, unreadable: &RoaringTreemap) -> Result<Rewritten> {
        let mut input = task.inputs[0].clone();
        let held = self.rewriter.fields_held(&listing.definition, &input)?;
        let columns = Arc::new(listing.history.at(listing.history.first_to_have(&held, input.begin)));
        let execution = Execution { check_pages: true, ..Execution::default() };
        input.deletes.left_out = unreadable.clone();
        let copying = Task { columns, ..joining(task, vec![input]) };
        let copied = self.rewriter.rewrite(&copying, execution)?;
        if Column::all_stand_for(&copying.columns, &task.columns) {
            return Ok(copied);
        }
        let mut copied = Temporary { files: copied, storage: self.rewriter.storage() };
        let inputs = copied.files.outputs.iter().map(|output| DataFile { id: task.inputs[0].id, ..output.into() });
        let cast = self.rewriter.rewrite(&joining(task, inputs.collect()), execution)?;
        Ok(Rewritten { folded: std::mem::take(&mut copied.files.folded), ..cast })
    }

    /// Gives a file one delete file that names each deleted row once. Where the next DELETE would lose that file's
    /// dates, the data file is rewritten instead.
    pub fn record_deletes_once(
        &self,
        listing: &Listing,
        partition: &Partition,
        file: &DataFile,
    ) -> Result<Vec<Outcome>> {
        let history = if listing.next_delete_loses_history() { History::BegunAnew } else { History::DeletesFolded };
        self.execute(vec![task_on(listing, partition, file, history, "some of its deletes are recorded twice")])
    }
}

fn task_on(listing: &Listing, partition: &Partition, file: &DataFile, history: History, reason: &str) -> Task {
    let task = unplanned_task(listing, history, partition.clone(), vec![file.clone()], reason.into());
    Task { columns: Arc::new(listing.definition.columns.clone()), ..task }
}
