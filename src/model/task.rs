//! The values between the steps. Planning gives a `Task`, executing it a `Rewritten`, and committing an `Outcome`.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Column, DataFile, Definition, DeleteFile, Deletes, FieldId, FileId, Kind, Partition, Reason, SnapshotId, StoredFile,
};

/// One group of files, with all that is needed to rewrite it without the catalog.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub kind: Kind,
    pub definition: Arc<Definition>,
    pub partition: Partition,
    /// In the order of their insertion.
    pub inputs: Vec<DataFile>,
    /// The outputs' columns.
    pub columns: Arc<Vec<Column>>,
    /// No output of a merge begins earlier, since `columns` is the schema there.
    pub begin: SnapshotId,
    /// Rows that were deleted before this snapshot are dropped.
    pub drop_before: SnapshotId,
    pub target: u64,
    /// The bytes that the outputs are expected to take.
    pub forecast: u64,
    /// Its gain for each byte written. A bounded call takes the highest first.
    pub value: f64,
    pub reason: Reason,
}

impl Task {
    pub fn input_bytes(&self) -> u64 {
        self.inputs.iter().map(|input| input.stored.size).sum()
    }

    pub fn largest_output(&self) -> u64 {
        self.target.saturating_add(self.target / 10)
    }

    /// The inputs and their delete files.
    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut StoredFile> {
        self.inputs
            .iter_mut()
            .flat_map(|input| input.deletes.files.iter_mut().map(|file| &mut file.stored).chain([&mut input.stored]))
    }

    pub fn input_rows(&self) -> u64 {
        self.inputs.iter().map(|input| input.rows).sum()
    }

    /// At most: a merge also drops the deleted rows that no snapshot sees.
    pub fn rows_to_write(&self) -> u64 {
        let deleted = self.inputs.iter().filter(|_| self.kind == Kind::Major).map(|input| input.deletes.count());
        self.input_rows().saturating_sub(deleted.sum())
    }
}

/// The ways to rewrite, cheapest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Method {
    #[default]
    Copy,
    Stitch,
    Recode,
    Engine,
}

impl Method {
    pub fn name(self) -> &'static str {
        ["copy", "stitch", "recode", "engine"][self as usize]
    }
}

/// Files that are written, and that no catalog row names yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rewritten {
    pub outputs: Vec<Output>,
    /// For a major compaction: the new delete file of each input that has inlined deletes.
    pub folded: Vec<(FileId, NewDeleteFile)>,
    /// The way that most bytes took.
    pub method: Method,
    pub duration: Duration,
}

impl Rewritten {
    pub fn files(&self) -> impl Iterator<Item = &StoredFile> {
        let deletes = self.outputs.iter().flat_map(|output| &output.deletes);
        let deletes = deletes.chain(self.folded.iter().map(|folded| &folded.1)).map(|file| &file.stored);
        self.outputs.iter().map(|output| &output.stored).chain(deletes)
    }

    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut StoredFile> {
        let outputs = self
            .outputs
            .iter_mut()
            .flat_map(|output| output.deletes.iter_mut().map(|file| &mut file.stored).chain([&mut output.stored]));
        outputs.chain(self.folded.iter_mut().map(|folded| &mut folded.1.stored))
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files().map(|file| file.path.as_str())
    }

    pub fn rows(&self) -> u64 {
        self.outputs.iter().map(|output| output.rows).sum()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub stored: StoredFile,
    pub rows: u64,
    /// `None` where the file has a row id column.
    pub row_id_start: Option<i64>,
    /// A merge's `begin_snapshot` and `partial_max`. A major compaction's output begins at its commit.
    pub snapshots: Option<(SnapshotId, SnapshotId)>,
    pub statistics: Vec<Statistics>,
    pub deletes: Option<NewDeleteFile>,
}

impl From<&Output> for DataFile {
    fn from(output: &Output) -> Self {
        let (begin, last) = output.snapshots.unwrap_or_default();
        let deletes = Deletes { files: output.deletes.iter().map(Into::into).collect(), inlined: Vec::new() };
        let Output { rows, row_id_start, .. } = *output;
        Self { stored: output.stored.clone(), rows, begin, last, row_id_start, deletes, ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewDeleteFile {
    pub stored: StoredFile,
    pub count: u64,
    pub begin: SnapshotId,
    pub last: SnapshotId,
}

impl From<&NewDeleteFile> for DeleteFile {
    fn from(&NewDeleteFile { ref stored, count, begin, last }: &NewDeleteFile) -> Self {
        Self { id: FileId::default(), stored: stored.clone(), is_vector: false, count, begin, last, end: None }
    }
}

/// A row of the column or the variant statistics. `None` is unknown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    pub field: FieldId,
    /// The path and the type of a variant's shredded field.
    pub shredded: Option<(String, String)>,
    pub bytes: u64,
    pub values: Option<u64>,
    pub nulls: Option<u64>,
    pub min: Option<String>,
    pub max: Option<String>,
    pub has_nan: Option<bool>,
    pub extra: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Merged,
    Rewritten,
    Planned,
    Skipped,
    Conflict,
    Failed,
}

impl Status {
    pub fn name(self) -> &'static str {
        ["merged", "rewritten", "planned", "skipped", "conflict", "failed"][self as usize]
    }
}

/// What became of a group, or of a file that was left alone: one row of a call's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub schema: String,
    pub table: String,
    pub partition: Option<String>,
    pub status: Status,
    pub reason: String,
    pub files_processed: u64,
    pub files_created: u64,
    pub rows: u64,
    pub bytes_read: u64,
    pub bytes_written: u64,
    pub method: Option<Method>,
    pub snapshot: Option<SnapshotId>,
    pub duration: Option<Duration>,
}

impl Outcome {
    /// With nothing processed.
    pub fn new(table: &super::Table, partition: &Partition, status: Status, reason: impl ToString) -> Self {
        Self {
            schema: table.schema.clone(),
            table: table.name.clone(),
            partition: partition.label(),
            status,
            reason: reason.to_string(),
            files_processed: 0,
            files_created: 0,
            rows: 0,
            bytes_read: 0,
            bytes_written: 0,
            method: None,
            snapshot: None,
            duration: None,
        }
    }
}
