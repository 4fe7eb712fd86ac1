//! Files in, files out. Nothing here touches the catalog.

mod advice;
mod binding;
mod bound_text;
mod deletes;
mod drafts;
mod engine;
mod input;
mod layout;
mod limits;
mod native;
mod outputs;
use crate::model::parallel;
mod pieces;
mod projection;
mod reader;
mod row_group;
mod row_ids;
mod sample;
mod scan;
mod shape;
mod sort_keys;
mod sorting;
mod statistics;
mod types;
mod verify;
mod writer;

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

pub use limits::Limits;
pub use row_group::STITCHED_ROWS;
pub use sample::SAMPLE_BYTES;

use self::advice::Advice;
use self::drafts::Drafts;
use self::engine::Engine;
use self::native::Surprise;
use crate::host::Connection;
use crate::model::{Cancel, DataFile, Error, Kind, Method, Result, Rewritten, TableId, Task};
use crate::storage::Storage;

/// Told the rows and the bytes of each row group that is written. It may sleep, and its error ends the task.
pub type OnWrite<'a> = dyn Fn(u64, u64) -> Result<()> + Send + Sync + 'a;

/// How one task is executed.
#[derive(Clone, Copy)]
pub struct Execution<'a> {
    /// The tasks that run at once, this one included. They share the threads and the memory.
    pub beside: usize,
    pub verify: bool,
    pub check_pages: bool,
    pub on_write: &'a OnWrite<'a>,
}

impl Default for Execution<'_> {
    fn default() -> Self {
        Self { beside: 1, verify: false, check_pages: false, on_write: &|_, _| Ok(()) }
    }
}

pub use self::Context as Rewriter;

/// What the tasks of one call share. Any number of threads may use it.
pub struct Context {
    limits: Limits,
    cancel: Cancel,
    storage: Storage,
    cores: parallel::Cores,
    footers: crate::parquet::footer::Reader,
    advice: Mutex<foldhash::HashMap<TableId, Arc<Advice>>>,
    recoders: Mutex<Vec<crate::parquet::Recoder>>,
    /// Held by the sort that has the whole memory limit.
    large_sort: Mutex<()>,
}

impl Context {
    pub fn new(connection: &Connection, limits: Limits, cancel: Cancel) -> Result<Self> {
        let (storage, cores) = (Storage::new(connection)?, parallel::Cores::new(limits.threads));
        let (footers, advice, recoders, large_sort) = Default::default();
        Ok(Self { limits, cancel, storage, cores, footers, advice, recoders, large_sort })
    }

    /// Writes a task's outputs, as one of `beside` tasks that run at once. After an error nothing is left of them.
    pub fn rewrite(&self, task: &Task, execution: Execution) -> Result<Rewritten> {
        let start = Instant::now();
        // DuckDB's shredding of variants can fail, or lose data such as keys that differ only in case.
        let has_variants = task.columns.iter().any(verify::has_variant);
        let checked = |shred| {
            let (drafts, rewritten) = self.write(task, execution, shred)?;
            if execution.verify || (has_variants && rewritten.method == Method::Engine) {
                verify::verify(self, task, &rewritten)?;
            }
            Ok((drafts, rewritten))
        };
        let (drafts, mut rewritten) = match checked(true) {
            Err(Error::Internal(_) | Error::File { .. } | Error::Database(_)) if has_variants => checked(false),
            first => first,
        }?;
        // A later flush would otherwise give these ended files a delete file that lasts, and history their rows twice.
        for input in task.inputs.iter().filter(|input| task.kind() == Kind::Major && !input.deletes.inlined.is_empty())
        {
            let all = deletes::read(self, input)?;
            let file = deletes::write(&drafts, layout::Options::of(&task.definition.table)?, &input.stored.path, &all)?;
            rewritten.folded.extend(file.map(|file| (input.id, file)));
        }
        drafts.keep(rewritten.paths());
        Ok(Rewritten { duration: start.elapsed(), ..rewritten })
    }

    /// Takes the cheapest way that these inputs allow.
    fn write<'a>(&'a self, task: &'a Task, execution: Execution<'a>, shred: bool) -> Result<(Drafts<'a>, Rewritten)> {
        let engine = Engine { context: self, task, drafts: &Drafts::new(self, task, false), shred };
        let from_staged = |inputs: Vec<DataFile>| match self.stream(task, &inputs, execution, false)? {
            Some((drafts, rewritten)) => Ok((drafts, Rewritten { method: Method::Engine, ..rewritten })),
            None => Err(Error::Internal("a staged file does not fit the output".into())),
        };
        if let Some(sorted) = engine.stage_unsorted()? {
            return from_staged(sorted);
        }
        match self.stream(task, &task.inputs, execution, false) {
            Ok(Some(done)) => Ok(done),
            Ok(None) => from_staged(engine.stage_misfits()?),
            // DuckDB forgives some faults of other writers.
            Err(error) if is_of_imported_file(&error, task) => {
                engine.stage_all().and_then(from_staged).map_err(|_| error)
            }
            Err(error) => Err(error),
        }
    }

    /// Rewrites a sample, to learn the outputs' sizes. `None` where that would need the engine.
    pub fn trial(&self, task: &Task) -> Result<Option<Rewritten>> {
        if !task.definition.sort.is_empty() {
            let mut sample = task.clone();
            let table = &mut Arc::make_mut(&mut sample.definition).table;
            table.folder = self.storage.scratch_folder()?;
            table.options.insert("hive_file_pattern".into(), "false".into());
            let rewritten = self.rewrite(&sample, Execution::default())?;
            self.storage.discard(rewritten.paths());
            return Ok(Some(rewritten));
        }
        Ok(self.stream(task, &task.inputs, Execution::default(), true)?.map(|done| done.1))
    }

    /// `None` if an input needs the engine.
    fn stream<'a>(
        &'a self,
        task: &'a Task,
        inputs: &[DataFile],
        execution: Execution<'a>,
        trial: bool,
    ) -> Result<Option<(Drafts<'a>, Rewritten)>> {
        for row_ids in [!native::ids_run_unbroken(task, inputs), true] {
            let mut drafts = Drafts::new(self, task, trial);
            drafts.on_write = execution.on_write;
            match native::rewrite(self, &drafts, task, inputs, row_ids, execution.beside)? {
                Ok(rewritten) => return Ok(Some((drafts, rewritten))),
                Err(Surprise::RowIds) => {}
                Err(Surprise::NeedsEngine) => break,
            }
        }
        Ok(None)
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    pub fn cancel(&self) -> &Cancel {
        &self.cancel
    }

    fn advice(&self, table: TableId) -> Arc<Advice> {
        Arc::clone(self.advice.lock().entry(table).or_default())
    }
}

fn is_of_imported_file(error: &Error, task: &Task) -> bool {
    let imported = |path: &str| task.inputs.iter().any(|input| input.mapping.is_some() && input.stored.path == path);
    matches!(error, Error::File { path, .. } if imported(path))
}
