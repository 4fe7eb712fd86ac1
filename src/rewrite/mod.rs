//! Files in, files out. Nothing here touches the catalog.

mod advice;
mod binding;
mod bound_text;
mod deletes;
mod drafts;
mod engine;
mod format;
mod input;
mod layout;
mod limits;
mod native;
mod outputs;
pub mod parallel;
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
mod storage;
mod types;
mod verify;
mod writer;

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

pub use format::Cipher;
pub use limits::Limits;
pub use row_group::STITCHED_ROWS;
pub use sample::SAMPLE_BYTES;

use self::advice::Advice;
use self::drafts::Drafts;
use self::engine::Engine;
use self::native::Surprise;
use self::storage::Storage;
use crate::host::Connection;
use crate::model::{Cancel, DataFile, Error, Kind, Method, Result, Rewritten, StoredFile, TableId, Task};

/// Told the rows and the bytes of each row group that is written. It may sleep, and its error ends the task.
pub type OnWrite = Box<dyn Fn(u64, u64) -> Result<()> + Send + Sync>;

/// What the tasks of one call share. Any number of threads may use it.
pub struct Context {
    pub limits: Limits,
    pub cancel: Cancel,
    pub on_write: OnWrite,
    storage: Storage,
    cores: parallel::Cores,
    footers: format::footer::Reader,
    advice: Mutex<foldhash::HashMap<TableId, Arc<Advice>>>,
    recoders: Mutex<Vec<format::Recoder>>,
    litter: Mutex<Vec<String>>,
    /// Held by the sort that has the whole memory limit.
    large_sort: Mutex<()>,
}

impl Context {
    pub fn new(connection: &Connection, limits: Limits, cancel: Cancel) -> Result<Self> {
        let (storage, cores) = (Storage::new(connection)?, parallel::Cores::new(limits.threads));
        let (footers, advice, recoders, litter, large_sort) = Default::default();
        Ok(Self {
            limits,
            cancel,
            on_write: Box::new(|_, _| Ok(())),
            storage,
            cores,
            footers,
            advice,
            recoders,
            litter,
            large_sort,
        })
    }

    /// Writes a task's outputs, as one of `beside` tasks that run at once. After an error nothing is left of them.
    pub fn rewrite(&self, task: &Task, beside: usize, verify: bool) -> Result<Rewritten> {
        let start = Instant::now();
        // DuckDB's shredding of variants can fail, or lose data such as keys that differ only in case.
        let has_variants = task.columns.iter().any(verify::has_variant);
        let checked = |shred| {
            let (drafts, rewritten) = self.write(task, beside, shred)?;
            if verify || (has_variants && rewritten.method == Method::Engine) {
                verify::verify(self, task, &rewritten)?;
            }
            Ok((drafts, rewritten))
        };
        let (drafts, mut rewritten) = match checked(true) {
            Err(Error::Internal(_) | Error::File { .. } | Error::Database(_)) if has_variants => checked(false),
            first => first,
        }?;
        // A later flush would otherwise give these ended files a delete file that lasts, and history their rows twice.
        for input in task.inputs.iter().filter(|input| task.kind == Kind::Major && !input.deletes.inlined.is_empty()) {
            let all = deletes::read(self, input)?;
            let file = deletes::write(&drafts, layout::Options::of(&task.definition.table)?, &input.stored.path, &all)?;
            rewritten.folded.extend(file.map(|file| (input.id, file)));
        }
        drafts.keep(rewritten.paths());
        Ok(Rewritten { duration: start.elapsed(), ..rewritten })
    }

    /// Takes the cheapest way that these inputs allow.
    fn write<'a>(&'a self, task: &'a Task, beside: usize, shred: bool) -> Result<(Drafts<'a>, Rewritten)> {
        let engine = Engine { context: self, task, drafts: &Drafts::new(self, task, false), shred };
        let from_staged = |inputs: Vec<DataFile>| match self.stream(task, &inputs, beside, false)? {
            Some((drafts, rewritten)) => Ok((drafts, Rewritten { method: Method::Engine, ..rewritten })),
            None => Err(Error::Internal("a staged file does not fit the output".into())),
        };
        if let Some(sorted) = engine.stage_unsorted()? {
            return from_staged(sorted);
        }
        match self.stream(task, &task.inputs, beside, false) {
            Ok(Some(done)) => Ok(done),
            Ok(None) => from_staged(engine.stage_misfits()?),
            // DuckDB forgives some faults of other writers.
            Err(error) if is_of_imported_file(&error, task) => {
                engine.stage_all().and_then(from_staged).map_err(|_| error)
            }
            Err(error) => Err(error),
        }
    }

    /// Rewrites in memory, unsorted, to learn the outputs' sizes. `None` where that would need the engine.
    pub fn trial(&self, task: &Task) -> Result<Option<Rewritten>> {
        Ok(self.stream(task, &task.inputs, 1, true)?.map(|done| done.1))
    }

    /// `None` if an input needs the engine.
    fn stream<'a>(
        &'a self,
        task: &'a Task,
        inputs: &[DataFile],
        beside: usize,
        trial: bool,
    ) -> Result<Option<(Drafts<'a>, Rewritten)>> {
        for row_ids in [!native::ids_run_unbroken(task, inputs), true] {
            let drafts = Drafts::new(self, task, trial);
            match native::rewrite(self, &drafts, task, inputs, row_ids, beside)? {
                Ok(rewritten) => return Ok(Some((drafts, rewritten))),
                Err(Surprise::RowIds) => {}
                Err(Surprise::NeedsEngine) => break,
            }
        }
        Ok(None)
    }

    /// Storage that has seen no file yet. DuckDB remembers what it has learned of a remote one.
    pub fn uncached_storage(&self) -> Result<Storage> {
        self.storage.uncached()
    }

    pub fn scratch_folder(&self) -> Result<String> {
        self.storage.scratch_folder()
    }

    /// Makes sure that a new file will outlast a crash.
    pub fn secure(&self, file: &StoredFile) -> Result<()> {
        self.storage.secure(file)
    }

    /// As `secure` for each file, but far cheaper for many small ones. It says whether that could be done.
    pub fn secure_together<'f>(&self, files: impl Iterator<Item = &'f StoredFile>) -> bool {
        Storage::secure_together(files).is_some()
    }

    /// Removes new files that will not be committed. Remote ones wait for `take_litter`.
    pub fn discard<'p>(&self, paths: impl Iterator<Item = &'p str>) {
        let remote: Vec<_> = paths.filter(|path| !Storage::remove_local(path)).map(String::from).collect();
        self.litter.lock().extend(remote);
    }

    /// The discarded files that only DuckLake can remove.
    pub fn take_litter(&self) -> Vec<String> {
        std::mem::take(&mut self.litter.lock())
    }

    fn advice(&self, table: TableId) -> Arc<Advice> {
        Arc::clone(self.advice.lock().entry(table).or_default())
    }
}

fn is_of_imported_file(error: &Error, task: &Task) -> bool {
    let imported = |path: &str| task.inputs.iter().any(|input| input.mapping.is_some() && input.stored.path == path);
    matches!(error, Error::File { path, .. } if imported(path))
}
