//! Writes a lost output of a compaction again, from the task that the journal has noted.
//!
//! The new file has the same rows in the same positions, so it takes the lost one's place under the same id, and later
//! deletes still hold. The task is run again, and the file's rows are then cut from its outputs: where those end depends
//! on the call's limits.

use std::ops::Range;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use roaring::RoaringTreemap;

use super::compactor::Compactor;
use super::journal::{Content, Entry, NotedFile, NotedTask};
use crate::catalog::CatalogFile;
use crate::model::{
    Arrangement, DataFile, Deletes, Error, FileId, History, Key, NewDeleteFile, Output, Partition, Result, Rewritten,
    SnapshotId, StoredFile, Table, Task,
};
use crate::rewrite::Execution;
use crate::storage::{Staging, Storage};

/// Rebuilds files of one table. Asked in the order of their ids, it runs each task once.
pub struct Rebuilder<'a> {
    compactor: &'a Compactor,
    table: &'a Table,
    /// The table's files as the catalog has them now.
    files: &'a HashMap<FileId, CatalogFile>,
    /// The tasks of the entry that was read last, each with the id of its first file.
    tasks: Vec<(FileId, Arc<NotedTask>)>,
    /// The outputs of the task that was run last, with that id.
    last_run: Option<(FileId, Temporary<'a>)>,
}

/// Files that are removed when it is dropped.
pub(super) struct Temporary<'a> {
    pub files: Rewritten,
    pub storage: &'a Storage,
}

impl Drop for Temporary<'_> {
    fn drop(&mut self) {
        self.storage.discard(self.files.paths());
    }
}

/// A file as the journal has it.
struct Origin {
    noted: Arc<NotedTask>,
    first_file: FileId,
    /// Its place among the task's files.
    place: usize,
}

impl<'a> Rebuilder<'a> {
    pub fn new(compactor: &'a Compactor, table: &'a Table, files: &'a HashMap<FileId, CatalogFile>) -> Self {
        Self { compactor, table, files, tasks: Vec::new(), last_run: None }
    }

    /// The count of the inputs from which a file can be rebuilt. It fails if one is gone.
    pub fn count_inputs(&mut self, id: FileId, stored: &StoredFile) -> Result<usize> {
        let Origin { noted, place, .. } = self.origin(id, stored)?;
        if let Content::Folded(folded) = noted.files[place].content {
            let deletes = &input_to_fold(&noted, folded)?.deletes;
            return self.expect_delete_files(deletes).map(|()| deletes.files.len());
        }
        let wants_deletes = matches!(noted.files[place].content, Content::Deletes(_));
        let mut of_inputs = Self::new(self.compactor, self.table, self.files);
        for input in &noted.task.inputs {
            if is_staged(input) {
                staged_bytes(&noted, input)?;
            } else if let Err(error) = self.expect(&input.stored) {
                let Error::CannotRebuild(_) = error else { return Err(error) };
                match of_inputs.count_inputs(input.id, &input.stored) {
                    Err(Error::CannotRebuild(_)) => return Err(error),
                    counted => counted?,
                };
            }
            if wants_deletes || input.deletes.any_before(noted.dropped_before(input)) {
                self.expect_delete_files(&input.deletes)?;
            }
        }
        Ok(noted.task.inputs.len())
    }

    fn expect_delete_files(&self, deletes: &Deletes) -> Result<()> {
        deletes.files.iter().try_for_each(|file| self.expect(&file.stored))
    }

    /// Why an input that may itself be the output of a compaction cannot be used, if it is lost or damaged.
    fn fault_of_earlier_output(&self, input: &DataFile) -> Option<Error> {
        if !input.is_dated && input.row_id_start.is_some() {
            return None;
        }
        match self.expect(&input.stored).and_then(|()| self.compactor.rewriter.check_checksums(&input.stored)) {
            Err(error @ Error::CannotRebuild(_)) => Some(error),
            checked => checked.err().filter(Error::is_damage).map(|damage| input_is_gone(&damage)),
        }
    }

    /// An input that is only out of reach may be there at the next call.
    fn expect(&self, input: &StoredFile) -> Result<()> {
        let Err(error) = self.storage().expect(input) else { return Ok(()) };
        let data_path = &self.compactor.catalog.lake.data_path;
        let is_gone = error.is_damage() || self.storage().has_lost(&input.path, data_path, self.compactor.cancel())?;
        Err(if is_gone { input_is_gone(&error) } else { error })
    }

    /// A new file, which is not yet synced. A delete file needs its data file, which must be sound.
    pub fn rebuild(&mut self, lost: &CatalogFile, data_file: Option<&CatalogFile>) -> Result<CatalogFile> {
        let key = lost.stored.key.as_ref();
        let Origin { noted, place, .. } = self.origin(lost.id, &lost.stored)?;
        let (stored, rows, row_id_start, row_groups) = match (&noted.files[place].content, data_file) {
            (Content::Rows(..), None) => {
                let Output { stored, rows, row_id_start, row_groups, .. } = self.rows(lost.id, &lost.stored)?;
                (stored, rows, row_id_start, row_groups)
            }
            (Content::Deletes(partition), Some(data_file)) => {
                let written = self.deletes(&noted, partition, data_file, key)?;
                (written.stored, written.count, None, written.row_groups)
            }
            (Content::Folded(folded), Some(_)) => {
                let task = Task { inputs: vec![input_to_fold(&noted, *folded)?.clone()], ..noted.task.clone() };
                let mut rewritten =
                    self.compactor.rewriter.rewrite(&task, Execution { key, ..Execution::default() })?;
                let (_, written) = rewritten.folded.pop().ok_or_else(comes_out_otherwise)?;
                (written.stored, written.count, None, written.row_groups)
            }
            _ => return Err(comes_out_otherwise()),
        };
        if rows != lost.rows {
            self.storage().discard([stored.path.as_str()].into_iter());
            return Err(comes_out_otherwise());
        }
        Ok(CatalogFile { stored, row_id_start, row_groups: Some(row_groups), ..lost.clone() })
    }

    fn storage(&self) -> &'a Storage {
        self.compactor.rewriter.storage()
    }

    fn origin(&mut self, id: FileId, stored: &StoredFile) -> Result<Origin> {
        if let Some(origin) = self.known_origin(id) {
            return Ok(origin);
        }
        let Some((mut first, text)) =
            self.compactor.catalog.journal_entry(self.table.id, id, self.compactor.cancel())?
        else {
            return Err(Error::CannotRebuild(
                "it is no output of a compaction of ours whose inputs are still there".into(),
            ));
        };
        self.tasks.clear();
        for mut noted in Entry::open(&text, self.table, (id.0 - first.0) as usize, stored.key.as_ref())?.tasks {
            // An input that stays in the catalog may have been rebuilt since.
            for input in &mut noted.task.inputs {
                if let Some(present) = self.files.get(&input.id) {
                    (input.stored, input.row_id_start) = (present.stored.clone(), present.row_id_start);
                }
            }
            let files = noted.files.len() as i64;
            self.tasks.push((first, Arc::new(noted)));
            first.0 += files;
        }
        self.known_origin(id).ok_or_else(comes_out_otherwise)
    }

    fn known_origin(&self, id: FileId) -> Option<Origin> {
        let (first_file, noted) = self.tasks[..self.tasks.partition_point(|(first, _)| *first <= id)].last()?;
        let place = (id.0 - first_file.0) as usize;
        (place < noted.files.len()).then(|| Origin { noted: Arc::clone(noted), first_file: *first_file, place })
    }

    fn rows(&mut self, id: FileId, lost: &StoredFile) -> Result<Output> {
        let Origin { noted, first_file, place } = self.origin(id, lost)?;
        let outputs = match self.last_run.take() {
            Some((first, outputs)) if first == first_file => outputs,
            _ => self.run_again(&noted)?,
        };
        let Content::Rows(rows, partition) = &noted.files[place].content else { return Err(comes_out_otherwise()) };
        let first = rows_in(&noted.files[..place], |other| other == partition);
        let cutting = cutting_task(&noted.task, &outputs.files.outputs, partition, first..first + rows);
        let execution = Execution { key: lost.key.as_ref(), ..Execution::default() };
        let cut = self.compactor.rewriter.rewrite(&cutting, execution);
        self.last_run = Some((first_file, outputs));
        cut?.outputs.pop().ok_or_else(comes_out_otherwise)
    }

    /// The task's outputs, without their delete files.
    fn run_again(&self, noted: &NotedTask) -> Result<Temporary<'a>> {
        let rewritten = self.with_inputs(noted, |mut task| {
            for input in &mut task.inputs {
                input.deletes = Deletes::leaving_out(std::mem::take(&mut input.deletes.left_out));
            }
            let repeats = noted.sorting.filter(|_| matches!(task.arrangement, Arrangement::Cluster(_)));
            self.compactor.rewriter.rewrite(&task, Execution { check_pages: true, repeats, ..Execution::default() })
        })?;
        let outputs = Temporary { files: rewritten, storage: self.storage() };
        let is_same_order = outputs.files.sorting.map(|it| it.checksum) == noted.sorting.map(|it| it.checksum);
        if !is_same_order || outputs.files.rows() != rows_in(&noted.files, |_| true) {
            return Err(comes_out_otherwise());
        }
        Ok(outputs)
    }

    fn deletes(
        &self,
        noted: &NotedTask,
        partition: &Partition,
        data_file: &CatalogFile,
        key: Option<&Key>,
    ) -> Result<NewDeleteFile> {
        let CatalogFile { stored, rows, row_id_start, .. } = data_file.clone();
        let output = Output { stored, rows, row_id_start, partition: partition.clone(), ..Output::default() };
        self.with_inputs(noted, |task| self.compactor.rewriter.carry_deletes_again(&task, &output, key))
    }

    /// Has `work` run the task. Each input is then in storage, and leaves out the rows that the task had dropped.
    fn with_inputs<T>(&self, noted: &NotedTask, work: impl FnOnce(Task) -> Result<T>) -> Result<T> {
        let storage = self.storage();
        let staging = Staging::new(storage, None, FileId::default());
        let mut of_inputs = Self::new(self.compactor, self.table, self.files);
        let mut rebuilt = Temporary { files: Rewritten::default(), storage };
        let mut task = noted.task.clone();
        for input in &mut task.inputs {
            if is_staged(input) {
                let mut draft = staging.create()?;
                draft.write(&staged_bytes(noted, input)?)?;
                input.stored.path.clone_from(&draft.path);
                draft.finish()?;
            } else if let Some(fault) = self.fault_of_earlier_output(input) {
                let output = of_inputs.rows(input.id, &input.stored).map_err(|error| match error {
                    Error::CannotRebuild(_) => fault,
                    error => error,
                })?;
                input.stored = output.stored.clone();
                input.row_id_start = output.row_id_start;
                rebuilt.files.outputs.push(output);
            }
            input.deletes.left_out = self.compactor.rewriter.deleted_before(input, noted.dropped_before(input))?;
        }
        work(task.clone()).map_err(|error| {
            let fault = task.inputs.iter().find_map(|input| self.compactor.rewriter.check_file(&task, input).err());
            fault.filter(Error::is_damage).map_or(error, |damage| input_is_gone(&damage))
        })
    }
}

fn input_to_fold(noted: &NotedTask, id: FileId) -> Result<&DataFile> {
    let input = noted.task.inputs.iter().find(|input| input.id == id);
    let input = input.filter(|_| noted.task.history == History::DeletesFolded);
    input.ok_or_else(|| Error::CannotRebuild("its deletes came from the catalog, which has them no longer".into()))
}

fn is_staged(input: &DataFile) -> bool {
    input.id < FileId(0)
}

fn staged_bytes(noted: &NotedTask, input: &DataFile) -> Result<Vec<u8>> {
    let text = noted.staged.iter().find(|(id, _)| *id == input.id);
    let bytes = text.and_then(|(_, text)| BASE64_STANDARD.decode(text).ok());
    bytes.ok_or_else(|| Error::CannotRebuild("it holds flushed rows, of which there is no other copy".into()))
}

fn rows_in(files: &[NotedFile], counts: impl Fn(&Partition) -> bool) -> u64 {
    let rows_of = |file: &NotedFile| match &file.content {
        Content::Rows(rows, partition) if counts(partition) => *rows,
        _ => 0,
    };
    files.iter().map(rows_of).sum()
}

/// A task that copies these rows of a partition's outputs into one file.
fn cutting_task(task: &Task, outputs: &[Output], partition: &Partition, wanted: Range<u64>) -> Task {
    let mut cutting = Task { partition: partition.clone(), ..joining(task, Vec::new()) };
    if let History::Kept { drop_before, .. } = &mut cutting.history {
        *drop_before = SnapshotId(i64::MAX);
    }
    let mut start = 0;
    for output in outputs.iter().filter(|output| output.partition == *partition) {
        let mut left_out = RoaringTreemap::new();
        left_out.insert_range(0..output.rows);
        left_out.remove_range(wanted.start.saturating_sub(start)..wanted.end.saturating_sub(start));
        if left_out.len() < output.rows {
            let deletes = Deletes::leaving_out(left_out);
            cutting.inputs.push(DataFile { id: task.inputs[0].id, deletes, ..output.into() });
        }
        start += output.rows;
    }
    cutting
}

/// A task like this one, that joins these inputs end to end into one file.
pub(super) fn joining(task: &Task, inputs: Vec<DataFile>) -> Task {
    let mut definition = Arc::clone(&task.definition);
    Arc::make_mut(&mut definition).sort.clear();
    Task { definition, inputs, arrangement: Arrangement::TableOrder, target: u64::MAX, ..task.clone() }
}

fn input_is_gone(error: &Error) -> Error {
    Error::CannotRebuild(format!("one of its inputs cannot be read: {error}"))
}

fn comes_out_otherwise() -> Error {
    Error::CannotRebuild(
        "its inputs no longer give the same rows in the same order, as after a change of collation".into(),
    )
}
