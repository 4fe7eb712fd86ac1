//! The journal's entries. A commit erases what the catalog knew of its inputs, so it notes its tasks for `rebuild.rs`.
//!
//! An entry is stored data, and so are the types of `model` in it: a later release must still read them.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::serialized::{give_keys, pack, seal, unpack, unseal};
use crate::catalog::{Change, JournalRow};
use crate::model::size::MIB;
use crate::model::{
    Column, DataFile, Definition, Deletes, Error, FileId, History, Key, Partition, Result, Rewritten, SnapshotId,
    Sorting, Table, Task,
};
use crate::storage::Storage;

/// The most bytes of flushed rows that are noted with one task.
const MOST_STAGED_BYTES: u64 = 4 * MIB;

/// Tasks of one commit that share their table and their columns.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    definition: Arc<Definition>,
    columns: Arc<Vec<Column>>,
    pub tasks: Vec<NotedTask>,
    /// In an encrypted lake, the inputs' keys by path, sealed with a key of the entry's own.
    sealed_keys: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct NotedTask {
    /// Its inputs have the deletes that they had after the commit. In the stored form it has no definition or columns.
    pub task: Task,
    /// As in `Rewritten`.
    pub late_deletes: Vec<(FileId, SnapshotId)>,
    pub sorting: Option<Sorting>,
    /// The bytes of the inputs that stood for inlined rows, as base64.
    pub staged: Vec<(FileId, String)>,
    /// In the order of their ids.
    pub files: Vec<NotedFile>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct NotedFile {
    pub content: Content,
    /// The entry's key, sealed with this file's.
    sealed_key: Option<String>,
}

/// What a new file holds.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Content {
    /// So many of the task's next rows in this partition.
    Rows(u64, Partition),
    /// The deletes of the file before it, which is of this partition.
    Deletes(Partition),
    /// All deletes of this input.
    Folded(FileId),
}

type KeysByPath = Vec<(String, Box<[u8]>)>;

/// The rows for a commit of these changes.
pub(super) fn rows(changes: &[Change], storage: &Storage) -> Result<Vec<JournalRow>> {
    let share_an_entry = |Change { task: one, .. }: &Change, Change { task: other, .. }: &Change| {
        std::mem::discriminant(&one.history) == std::mem::discriminant(&other.history)
            && (Arc::ptr_eq(&one.definition, &other.definition) || one.definition == other.definition)
            && (Arc::ptr_eq(&one.columns, &other.columns) || one.columns == other.columns)
    };
    let mut rows = Vec::new();
    let mut first_file = 0;
    for alike in changes.chunk_by(share_an_entry) {
        let files = alike.iter().map(|change| change.rewritten.files().count()).sum();
        if let Some(input) = first_to_be_removed(alike).filter(|_| files > 0) {
            let entry = pack(&Entry::of(alike, storage)?)?;
            rows.push(JournalRow { table: alike[0].task.table().id, first_file, files, input, entry });
        }
        first_file += files;
    }
    Ok(rows)
}

/// A file that clean-up takes along with the other inputs. A flush has none, since its inputs are gone at once.
fn first_to_be_removed(changes: &[Change]) -> Option<FileId> {
    let tasks = || changes.iter().map(|change| change.task);
    if changes[0].task.history == History::DeletesFolded {
        return tasks().flat_map(|task| &task.inputs).flat_map(|input| &input.deletes.files).map(|file| file.id).next();
    }
    // An imported file may stay for good.
    tasks().flat_map(Task::rewritten_files).min_by_key(|input| input.mapping.is_some()).map(|input| input.id)
}

impl Entry {
    fn of(changes: &[Change], storage: &Storage) -> Result<Self> {
        let Task { definition, columns, .. } = changes[0].task;
        let key = definition.table.is_encrypted().then(Key::generate).transpose()?;
        let mut tasks = Vec::new();
        let mut keys = KeysByPath::new();
        for change in changes {
            let mut noted = NotedTask::of(change, key.as_ref(), storage)?;
            keys.extend(noted.task.files_mut().filter_map(|file| Some((file.path.clone(), file.key.take()?.0))));
            tasks.push(noted);
        }
        let sealed_keys = key.map(|key| seal(&keys, &key)).transpose()?;
        Ok(Self { definition: Arc::clone(definition), columns: Arc::clone(columns), tasks, sealed_keys })
    }

    /// Reads an entry for a table as it is today. `key` is that of the file in this place among the entry's.
    pub fn open(text: &str, table: &Table, place: usize, key: Option<&Key>) -> Result<Self> {
        let damaged = || Error::CannotRebuild("its entry in lake_compactor_journal is damaged".into());
        let mut entry: Self = serde_json::from_slice(&unpack(text).ok_or_else(damaged)?).map_err(|_| damaged())?;
        let keys = entry.keys(place, key).ok_or_else(damaged)?;
        // The lake may have been moved since.
        let old_folder =
            std::mem::replace(&mut Arc::make_mut(&mut entry.definition).table.folder, table.folder.clone());
        for NotedTask { task, .. } in &mut entry.tasks {
            task.definition = Arc::clone(&entry.definition);
            task.columns = Arc::clone(&entry.columns);
            give_keys(task.files_mut(), &keys);
            for file in task.files_mut() {
                if let Some(below) = file.path.strip_prefix(&old_folder) {
                    file.path = format!("{}{below}", table.folder);
                }
            }
        }
        Ok(entry)
    }

    fn keys(&self, place: usize, key_of_file: Option<&Key>) -> Option<foldhash::HashMap<String, Key>> {
        let Some(sealed_keys) = &self.sealed_keys else { return Some(Default::default()) };
        let file = self.tasks.iter().flat_map(|noted| &noted.files).nth(place)?;
        let key = Key(unseal(file.sealed_key.as_ref()?, key_of_file?)?);
        let keys: KeysByPath = unseal(sealed_keys, &key)?;
        Some(keys.into_iter().map(|(path, key)| (path, Key(key))).collect())
    }
}

impl NotedTask {
    fn of(&Change { task, rewritten }: &Change, key: Option<&Key>, storage: &Storage) -> Result<Self> {
        let mut files = Vec::new();
        for (content, file) in contents(rewritten).into_iter().zip(rewritten.files()) {
            let sealed_key = key.zip(file.key.as_ref()).map(|(key, own)| seal(&key.0, own)).transpose()?;
            files.push(NotedFile { content, sealed_key });
        }
        let mut staged = Vec::new();
        let has_own_files = task.rewritten_files().any(|input| input.mapping.is_none());
        if has_own_files && task.inlined_inputs().map(|input| input.stored.size).sum::<u64>() <= MOST_STAGED_BYTES {
            for DataFile { id, stored, .. } in task.inlined_inputs() {
                staged.push((*id, BASE64_STANDARD.encode(storage.read(stored, 0..stored.size)?)));
            }
        }
        let mut task =
            Task { definition: Arc::default(), columns: Arc::default(), value: 0.0, overlap: None, ..task.clone() };
        // These delete files last as long as their inputs, unlike those that they replace.
        if task.history.ends_inputs() {
            let folded: foldhash::HashMap<_, _> = rewritten.folded.iter().map(|(input, file)| (*input, file)).collect();
            for input in &mut task.inputs {
                if let Some(&file) = folded.get(&input.id) {
                    input.deletes = Deletes { files: vec![file.into()], inlined: Vec::new(), ..input.deletes.clone() };
                }
            }
        }
        Ok(Self { task, late_deletes: rewritten.late_deletes.clone(), sorting: rewritten.sorting, staged, files })
    }

    /// The rows of an input that were deleted before this snapshot are in no output.
    pub fn dropped_before(&self, input: &DataFile) -> SnapshotId {
        let late = self.late_deletes.iter().filter(|(file, _)| *file == input.id).map(|(_, snapshot)| *snapshot);
        late.fold(self.task.history.drop_before(input), SnapshotId::min)
    }
}

fn contents(rewritten: &Rewritten) -> Vec<Content> {
    let mut contents = Vec::new();
    for output in &rewritten.outputs {
        contents.push(Content::Rows(output.rows, output.partition.clone()));
        contents.extend(output.deletes.as_ref().map(|_| Content::Deletes(output.partition.clone())));
    }
    contents.extend(rewritten.folded.iter().map(|(input, _)| Content::Folded(*input)));
    contents
}
