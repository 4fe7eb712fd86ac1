//! The way into this module: what the tasks of one call share, and what can be done with a task.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use roaring::RoaringTreemap;

use super::attempts::{stream, write_outputs};
use super::columns::any_field;
use super::encode::{Buffers, RecodeChoices};
use super::engine::{Engine, InlinedQuery, Preparer, Stager, expired_rows, stage_inlined_rows, verify};
use super::input::row_ids::{self, KeptRows};
use super::input::{Files, Reader, deletes};
use super::inspect::{self, Inspection, UnreadableRows};
use super::limits::Limits;
use super::output::{add_expired_rows, carry_deletes_again, catch_up, fold_deletes};
use super::pipeline::{Execution, Pipeline, Sample};
use crate::host::Connection;
use crate::model::quota::Cores;
use crate::model::{
    Cancel, ColumnType, DataFile, Definition, Deletes, Error, FieldId, FileId, Key, Method, NewDeleteFile, Output,
    Result, Rewritten, RowLimit, SnapshotId, StoredFile, TableId, Task, is_remote,
};
use crate::storage::{Drafts, Staging, StagingFolder, Storage};

/// Any number of threads may use it. It only lends its parts to the steps, none of which sees it whole.
pub struct Rewriter {
    files: Files,
    limits: Limits,
    cores: Cores,
    recode_choices: Mutex<foldhash::HashMap<TableId, Arc<RecodeChoices>>>,
    buffers: Buffers,
}

impl Rewriter {
    pub fn new(connection: &Connection, limits: Limits, cancel: Cancel) -> Result<Self> {
        Ok(Self {
            files: Files { storage: Storage::new(connection)?, footers: Default::default(), cancel },
            limits,
            cores: Cores::new(limits.threads),
            recode_choices: Mutex::default(),
            buffers: Buffers::default(),
        })
    }

    /// Writes a task's outputs. After an error nothing is left of them.
    pub fn rewrite(&self, task: &Task, execution: Execution) -> Result<Rewritten> {
        let start = Instant::now();
        let drafts = Drafts::new(self.storage(), first_input(task)).with_key(execution.key);
        // DuckDB's shredding of variants can fail, or lose data such as keys that differ only in case.
        let mut rewritten = match self.write(task, execution, &drafts, true) {
            Err(Error::Internal(_) | Error::File { .. } | Error::Database(_)) if has_variants(task) => {
                self.write(task, execution, &drafts, false)?
            }
            written => written?,
        };
        for input in &task.inputs {
            rewritten.folded.extend(fold_deletes(&self.files, &drafts, task, input)?);
            rewritten.successor = add_expired_rows(&self.files, &drafts, task, input)?;
        }
        drafts.keep(rewritten.paths());
        Ok(Rewritten { duration: start.elapsed(), ..rewritten })
    }

    fn write(&self, task: &Task, execution: Execution, drafts: &Drafts, shred: bool) -> Result<Rewritten> {
        if task.rewritten_inputs().is_empty() {
            return Ok(Rewritten::default());
        }
        // Beside the outputs there is room for a copy of the inputs, as there may not be in a scratch folder.
        let table_folder = &task.table().folder;
        let folder = if is_remote(table_folder) { None } else { Some(table_folder.as_str()) };
        let staging = Staging::new(self.storage(), folder, first_input(task));
        let engine = self.engine(task);
        let preparer = Preparer::new(Stager { engine, staging: &staging, shred })?;
        let rewritten =
            write_outputs(&self.pipeline(task, execution, &self.recode_choices_for(task)), &preparer, drafts)?;
        if execution.verify || (rewritten.method == Method::Engine && has_variants(task)) {
            verify(&engine, &rewritten)?;
        }
        Ok(rewritten)
    }

    /// Rewrites a sample and keeps nothing, to learn the outputs' sizes. `None` where values would have to be cast.
    pub fn trial(&self, task: &Task) -> Result<Option<Rewritten>> {
        let staging = Staging::new(self.storage(), None, first_input(task));
        let preparer = Preparer::new(Stager { engine: self.engine(task), staging: &staging, shred: true })?;
        let recode_choices = self.recode_choices_for(task);
        let pipeline = self.pipeline(task, Execution::default(), &recode_choices);
        let sample = Sample::default();
        let mut rewritten = stream(&pipeline, preparer.prepare()?, &Drafts::for_trial(), Some(&sample))?;
        if let Some(rewritten) = &mut rewritten {
            sample.complete(rewritten);
        }
        Ok(rewritten)
    }

    /// Brings a task and its result up to date with its inputs' present deletes, by writing delete files anew.
    pub fn catch_up(&self, task: &mut Task, rewritten: &mut Rewritten, present: Vec<Deletes>) -> Result<()> {
        let drafts = Drafts::new(self.storage(), first_input(task));
        let updated = catch_up(&self.files, &drafts, task, rewritten, &present)?;
        let old_paths: foldhash::HashSet<_> = rewritten.paths().collect();
        let new_paths: foldhash::HashSet<_> = updated.paths().collect();
        for file in updated.files().filter(|file| !old_paths.contains(file.path.as_str())) {
            self.storage().sync(file)?;
        }
        drafts.keep(updated.paths());
        self.storage().discard(old_paths.difference(&new_paths).copied());
        for (input, deletes) in task.inputs.iter_mut().zip(present) {
            input.deletes = deletes;
        }
        *rewritten = updated;
        Ok(())
    }

    /// Writes the delete file that the task once gave to this output.
    pub fn carry_deletes_again(&self, task: &Task, output: &Output, key: Option<&Key>) -> Result<NewDeleteFile> {
        let drafts = Drafts::new(self.storage(), first_input(task)).with_key(key);
        let written = carry_deletes_again(&self.files, &drafts, task, output)?;
        drafts.keep([written.stored.path.as_str()].into_iter());
        Ok(written)
    }

    /// The positions of a file's rows that were deleted before a snapshot.
    pub fn deleted_before(&self, file: &DataFile, snapshot: SnapshotId) -> Result<RoaringTreemap> {
        if !file.deletes.any_before(snapshot) {
            return Ok(RoaringTreemap::new());
        }
        Ok(deletes::read(&self.files, file)?.take_before(snapshot))
    }

    /// Writes the rows of a query into a staged file.
    pub fn stage_inlined_rows(&self, rows: &InlinedQuery, folder: &StagingFolder) -> Result<DataFile> {
        stage_inlined_rows(&self.files, rows, folder)
    }

    /// The positions of the live rows that are too old, in a task's one input.
    pub fn expired_rows(&self, task: &Task, limit: &RowLimit) -> Result<RoaringTreemap> {
        expired_rows(&self.engine(task), limit)
    }

    /// In the order of the file's rows.
    pub fn row_ids(&self, file: &DataFile) -> Result<Vec<i64>> {
        let mut all = Vec::new();
        row_ids::for_each_row_group(&self.files, file, |_, ids| all.extend(ids))?;
        Ok(all)
    }

    /// The ids of the rows that a merge would keep of a file.
    pub fn kept_rows(&self, file: &DataFile, drop_before: SnapshotId) -> Result<KeptRows> {
        row_ids::kept_rows(&self.files, file, drop_before)
    }

    /// Fails where the task would fail on this input.
    pub fn check_file(&self, task: &Task, file: &DataFile) -> Result<()> {
        inspect::check_file(&self.files, task, file)
    }

    /// Each field in a file's footer, with the type that it is stored as.
    pub fn fields_held(&self, definition: &Definition, file: &DataFile) -> Result<Vec<(FieldId, Option<ColumnType>)>> {
        inspect::fields_held(&self.files, definition, file)
    }

    pub fn inspect(&self, definition: &Definition, file: &DataFile, deep: bool) -> Result<Inspection> {
        inspect::inspect(&self.files, definition, file, deep)
    }

    pub fn inspect_stored(&self, file: &StoredFile, rows: u64) -> Result<Inspection> {
        inspect::inspect_stored(&self.files, file, rows)
    }

    pub fn check_checksums(&self, file: &StoredFile) -> Result<()> {
        Reader::open(&self.files, file)?.check_checksums()
    }

    /// The path of the data file that a Parquet delete file names in its first row.
    pub fn data_file_named_in(&self, delete_file: &StoredFile) -> Result<Option<String>> {
        deletes::data_file_named_in(&self.files, delete_file)
    }

    /// A file with the size and the footer that it really has, and the count of its rows or deletes.
    pub fn measure(&self, file: &StoredFile, is_vector: bool) -> Result<(StoredFile, u64)> {
        inspect::measure(&self.files, file, is_vector)
    }

    pub fn unreadable_rows(&self, definition: &Definition, file: &DataFile) -> Result<UnreadableRows> {
        inspect::unreadable_rows(&self.files, definition, file)
    }

    pub fn storage(&self) -> &Storage {
        &self.files.storage
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    pub fn cancel(&self) -> &Cancel {
        &self.files.cancel
    }

    fn engine<'a>(&'a self, task: &'a Task) -> Engine<'a> {
        Engine { files: &self.files, cores: &self.cores, limits: self.limits, task }
    }

    fn pipeline<'a>(
        &'a self,
        task: &'a Task,
        execution: Execution<'a>,
        recode_choices: &'a RecodeChoices,
    ) -> Pipeline<'a> {
        let share = execution.repeats.map_or(self.limits.share(execution.beside), Into::into);
        Pipeline {
            files: &self.files,
            cores: &self.cores,
            share,
            recode_choices,
            buffers: &self.buffers,
            task,
            execution,
        }
    }

    fn recode_choices_for(&self, task: &Task) -> Arc<RecodeChoices> {
        Arc::clone(self.recode_choices.lock().entry(task.table().id).or_default())
    }
}

fn first_input(task: &Task) -> FileId {
    task.inputs.first().map(|input| input.id).unwrap_or_default()
}

fn has_variants(task: &Task) -> bool {
    any_field(&task.columns, |kind| *kind == ColumnType::Variant)
}
