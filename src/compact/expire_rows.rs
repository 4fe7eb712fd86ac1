//! Deletes a table's rows that are too old. A file that is wholly too old by its bounds ends unread.

use std::sync::Arc;

use super::compactor::Compactor;
use super::flush::{fold_deletes, unplanned_task};
use super::plan::Bound;
use crate::catalog::{FileBounds, Listing, PartitionFiles, TableField};
use crate::model::{DataFile, Error, History, Outcome, Partition, Result, RowLimit, Status, Task, parallel};

/// Bounds the time for which one commit holds the catalog.
const FILES_PER_TASK: usize = 10_000;

/// How many of a file's rows are too old, as far as the catalog tells.
enum TooOld {
    None,
    Perhaps,
    All,
}

impl Compactor {
    /// An outcome's `rows` are those that it deleted, or would. Inlined rows are left alone.
    pub fn expire_rows(&self, listing: &Listing, limit: &RowLimit, dry_run: bool) -> Result<Vec<Outcome>> {
        let (tasks, mut outcomes) = self.plan_expiry(listing, limit)?;
        if dry_run {
            for task in &tasks {
                let ended = task.inputs.iter().filter(|_| task.history.ends_inputs());
                let ends = ended.flat_map(DataFile::ids).collect();
                outcomes.push(Outcome { ends, ..Outcome::of_task(task, Status::Planned, &task.reason) });
            }
            return Ok(outcomes);
        }
        let gets_successor = |task: &&Task| task.history == History::RowsExpired;
        let mut succeeded = tasks.iter().filter(gets_successor).flat_map(|task| &task.inputs);
        let mut listed = listing.partitions.iter().flat_map(|partition| &partition.files);
        let must_fold = succeeded.any(|file| file.is_dated || !file.deletes.is_empty())
            || listed.any(|file| needs_one_delete_file(listing, file));
        outcomes.extend(self.execute(tasks)?);

        if must_fold && !listing.next_delete_loses_history() {
            let listing = self.catalog.list(&listing.definition.table, self.cancel())?;
            let folds = fold_deletes(&listing, "", |_, file| needs_one_delete_file(&listing, file));
            outcomes.extend(self.execute(folds)?.into_iter().filter(|outcome| !outcome.status.is_committed()));
        }
        Ok(outcomes)
    }

    /// The tasks, and an outcome for each file that cannot be read.
    fn plan_expiry(&self, listing: &Listing, limit: &RowLimit) -> Result<(Vec<Task>, Vec<Outcome>)> {
        let table = &listing.definition.table;
        let field = TableField { table: table.id, field: limit.column.id };
        let bounds = self.catalog.file_bounds(&[field], self.cancel())?;
        let (mut tasks, mut to_read) = (Vec::new(), Vec::new());
        for PartitionFiles { partition, files } in &listing.partitions {
            let mut wholly_old = Vec::new();
            for file in files {
                match too_old(listing, limit, &bounds, file) {
                    TooOld::None => {}
                    TooOld::Perhaps => to_read.push(ending(listing, partition, std::slice::from_ref(file))),
                    TooOld::All => wholly_old.push(file.clone()),
                }
            }
            tasks.extend(wholly_old.chunks(FILES_PER_TASK).map(|files| ending(listing, partition, files)));
        }

        let rewriter = &self.rewriter;
        let found = parallel::collect(rewriter.limits().threads, &to_read, |task| {
            rewriter.cancel().check()?;
            Ok(Error::catch(|| rewriter.expired_rows(task, limit)))
        })?;
        rewriter.cancel().check()?;
        let mut failures = Vec::new();
        for (task, rows) in to_read.into_iter().zip(found) {
            match rows {
                Err(error) => failures.push(Outcome::of_task(&task, Status::Failed, error)),
                Ok(rows) if rows.is_empty() => {}
                Ok(rows) if rows.len() == task.live_input_rows() => tasks.push(task),
                Ok(rows) => tasks.push(Task { history: History::RowsExpired, expired_rows: rows, ..task }),
            }
        }
        Ok((tasks, failures))
    }
}

fn too_old(listing: &Listing, limit: &RowLimit, bounds: &FileBounds, file: &DataFile) -> TooOld {
    let column = &limit.column;
    let Some(stored) = bounds.get(file.id, column.id) else {
        let is_older = listing.history.added_at(column.id).is_some_and(|added| added > file.last);
        return if is_older && column.default.is_none() { TooOld::None } else { TooOld::Perhaps };
    };
    let is_too_old =
        |bound: &Option<String>| Some(Bound::parse(&column.kind, bound.as_deref()?)? < Bound::Whole(limit.nanos()));
    if stored.nulls == Some(file.rows) || is_too_old(&stored.min) == Some(false) {
        TooOld::None
    } else if stored.nulls == Some(0) && is_too_old(&stored.max) == Some(true) {
        TooOld::All
    } else {
        TooOld::Perhaps
    }
}

fn ending(listing: &Listing, partition: &Partition, files: &[DataFile]) -> Task {
    let task = unplanned_task(listing, History::FilesExpired, partition.clone(), files.to_vec(), "expired".into());
    Task { columns: Arc::new(listing.definition.columns.clone()), ..task }
}

/// The change feed is exact only where one file dates all deletes of a data file.
fn needs_one_delete_file(listing: &Listing, file: &DataFile) -> bool {
    let deletes = &file.deletes;
    let is_after_inlined = |begin| deletes.inlined.iter().any(|inlined| inlined.snapshot < begin);
    deletes.files.len() > 1
        || deletes.files.last().is_some_and(|last| is_after_inlined(last.begin))
        || file.has_misdated_deletes(listing.oldest())
}
