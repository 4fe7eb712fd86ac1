//! Planning, executing and committing as separate calls, with serialized tasks and results between them.
//!
//! Those are text that anyone may have edited. So before a result leads to any change, all that decides which files
//! are removed is compared with the catalog.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::commit::Provenance;
use super::compactor::Compactor;
use super::options::Options;
use super::serialized::{SerializedResult, SerializedTask, TableIdentity, give_keys};
use super::task_ending::{Ended, Executed, TaskEnding};
use super::{bad_files, pools};
use crate::catalog::{ListedInput, Scope};
use crate::model::{Error, FileId, Key, Outcome, Result, Table, TableId, Task};
use crate::rewrite::Rewriter;
use crate::storage::paths::is_output_of;

/// Rewrites a task's files and syncs them. It needs no catalog, once the task has its keys.
pub fn execute_serialized(
    serialized: SerializedTask,
    rewriter: &Rewriter,
    options: &Options,
) -> Result<SerializedResult> {
    let execution = options.execution(serialized.task.table().id);
    let mut executed = bad_files::execute(rewriter, 0, serialized.task, execution);
    pools::sync(rewriter, &mut executed);
    let Executed { number, task, bad_files, written } = executed;
    match written {
        Ok(rewritten) => SerializedResult::seal(serialized.origin, task, rewritten, bad_files),
        Err(ending) => {
            rewriter.cancel().check()?;
            let outcomes = Ended { number, task, bad_files, ending }.outcomes();
            let reasons: Vec<_> = outcomes.into_iter().map(|outcome| outcome.reason).collect();
            Err(Error::Lake(reasons.join("; ")))
        }
    }
}

/// What the catalog says of a lake's tables, to compare serialized tasks with.
struct KnownTables {
    lake: String,
    data_path: String,
    uuids: HashMap<TableId, String>,
    live: HashMap<TableId, Table>,
}

impl KnownTables {
    fn origin(&self, table: TableId) -> TableIdentity {
        TableIdentity { table_uuid: self.uuids.get(&table).cloned(), data_path: self.data_path.clone() }
    }

    fn check_origin(&self, origin: &TableIdentity, table: &Table) -> Result<()> {
        if origin.table_uuid.is_none() || origin.table_uuid.as_ref() != self.uuids.get(&table.id) {
            return Err(self.foreign(table, "it has no such table".into()));
        }
        if origin.data_path != self.data_path {
            return Err(
                self.foreign(table, format!("its data path is '{}', not '{}'", self.data_path, origin.data_path))
            );
        }
        let is_its_folder = match self.live.get(&table.id) {
            Some(live) => table.folder == live.folder,
            // The table has been dropped. The commit will find a conflict, and remove the outputs.
            None => table.folder.starts_with(&self.data_path) && !table.folder.contains(".."),
        };
        if !is_its_folder {
            return Err(self.foreign(table, format!("the table's files are not in '{}'", table.folder)));
        }
        Ok(())
    }

    fn foreign(&self, table: &Table, cause: String) -> Error {
        Error::Lake(format!("the task for {table} was not planned on lake '{}': {cause}", self.lake))
    }
}

impl Compactor {
    fn known_tables(&self) -> Result<KnownTables> {
        let live = self.all_tables(&Scope::default())?;
        Ok(KnownTables {
            lake: self.catalog.lake.name.clone(),
            data_path: self.catalog.lake.data_path.clone(),
            uuids: self.catalog.table_uuids(self.cancel())?,
            live: live.into_iter().map(|table| (table.id, table)).collect(),
        })
    }

    pub fn serialize_tasks(&self, tasks: Vec<Task>) -> Result<Vec<SerializedTask>> {
        let known = self.known_tables()?;
        Ok(tasks.into_iter().map(|task| SerializedTask { origin: known.origin(task.table().id), task }).collect())
    }

    /// As `execute_serialized`, for a task of this lake. It gives an encrypted task its keys.
    pub fn execute_serialized(&self, mut serialized: SerializedTask) -> Result<SerializedResult> {
        let task = &mut serialized.task;
        self.known_tables()?.check_origin(&serialized.origin, task.table())?;
        if task.table().is_encrypted() {
            let inputs: Vec<_> = task.inputs.iter().map(|input| input.id).collect();
            let keys = self.catalog.keys(task.table(), &inputs, self.cancel())?;
            give_keys(task.files_mut(), &keys);
            if let Some(file) = task.files_mut().find(|file| file.key.is_none()) {
                return Err(Error::file(&file.path, "the catalog no longer has its key; plan again"));
            }
        }
        // The lake may be attached under another name here.
        Arc::make_mut(&mut task.definition).lake.clone_from(&self.catalog.lake.name);
        execute_serialized(serialized, &self.rewriter, &self.options)
    }

    /// Commits results of any tables, in as few snapshots as it can. If one is refused, none is committed.
    pub fn commit_results(&self, results: Vec<SerializedResult>) -> Result<Vec<Outcome>> {
        self.check_results(&results)?;
        let keys = self.keys_of_seals(&results)?;
        let named =
            self.catalog.named_among(results.iter().flat_map(|result| result.rewritten.paths()), self.cancel())?;
        let mut batch = Vec::new();
        for (number, result) in results.into_iter().enumerate() {
            let is_named = result.rewritten.paths().any(|path| named.contains(path));
            let mut executed = result.unseal(number, &keys)?;
            if is_named {
                executed.written = Err(TaskEnding::Conflict("its files have been committed already".into()));
            }
            batch.push(executed);
        }
        let ended = self.committer(Provenance::Elsewhere).commit(batch);
        self.cancel().check()?;
        let outcomes: Vec<_> = ended.iter().flat_map(Ended::outcomes).collect();
        self.record_failures(&outcomes);
        Ok(outcomes)
    }

    fn check_results(&self, results: &[SerializedResult]) -> Result<()> {
        let known = self.known_tables()?;
        let inputs: Vec<_> = results.iter().flat_map(|result| &result.task.inputs).map(|input| input.id).collect();
        let listed = self.catalog.listed_inputs(&inputs, self.cancel())?;
        for result in results {
            known.check_origin(&result.origin, result.task.table())?;
            check_outputs(result)?;
            check_inputs(&result.task, &listed)?;
        }
        Ok(())
    }

    fn keys_of_seals(&self, results: &[SerializedResult]) -> Result<HashMap<String, Key>> {
        let mut by_table = BTreeMap::<TableId, (&Table, Vec<FileId>)>::new();
        for result in results {
            if let Some(input) = result.key_holder() {
                let table = result.task.table();
                let (_, inputs) = by_table.entry(table.id).or_insert((table, Vec::new()));
                inputs.push(input.id);
            }
        }
        let mut keys = HashMap::default();
        for (table, inputs) in by_table.into_values() {
            keys.extend(self.catalog.keys(table, &inputs, self.cancel())?);
        }
        Ok(keys)
    }
}

/// A result that is not committed has its files removed, so each must be one that we name, in the table's folder.
fn check_outputs(result: &SerializedResult) -> Result<()> {
    let table = result.task.table();
    if let Some(path) = result.rewritten.paths().find(|path| !is_output_of(table, path)) {
        return Err(edited(table, format!("'{path}' is not a file that lake_compactor writes for that table")));
    }
    let is_input = |id: &FileId| result.task.inputs.iter().any(|input| input.id == *id);
    if result.task.inputs.is_empty() || !result.rewritten.folded.iter().all(|(input, _)| is_input(input)) {
        return Err(edited(table, "it lacks inputs".into()));
    }
    Ok(())
}

/// A commit schedules its inputs' paths for deletion. An input that has left the catalog only leads to a conflict.
fn check_inputs(task: &Task, listed: &HashMap<FileId, ListedInput>) -> Result<()> {
    let table = task.table();
    let mut seen = foldhash::HashSet::default();
    for input in &task.inputs {
        let Some(listed) = listed.get(&input.id) else { continue };
        let is_as_listed = listed.table == table.id
            && listed.path(&table.folder) == input.stored.path
            && listed.mapping == input.mapping;
        if !is_as_listed || !seen.insert(input.id) {
            return Err(edited(table, format!("the catalog does not list its input '{}' so", input.stored.path)));
        }
    }
    Ok(())
}

fn edited(table: &Table, cause: String) -> Error {
    Error::argument(
        "results",
        format!("a result for {table} is refused: {cause}; pass it on exactly as execute_compaction gave it"),
    )
}
