//! The files that executing a task gives.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{DataFile, DeleteFile, Deletes, FieldId, FileId, Partition, SnapshotId, StoredFile};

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
        match self {
            Self::Copy => "copy",
            Self::Stitch => "stitch",
            Self::Recode => "recode",
            Self::Engine => "engine",
        }
    }
}

/// Files that are written, and that no catalog row names yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rewritten {
    pub outputs: Vec<Output>,
    /// The new delete files of inputs that stay in the catalog. Each holds all deletes of its input, with their dates.
    pub folded: Vec<(FileId, NewDeleteFile)>,
    /// The delete file with which `History::RowsExpired` succeeds its input's.
    #[serde(skip)]
    pub successor: Option<NewDeleteFile>,
    /// `None` where the rows kept the order of the inputs.
    pub sorting: Option<Sorting>,
    /// The inputs that lost rows while the task ran, each with the snapshot of the first such delete.
    #[serde(skip)]
    pub late_deletes: Vec<(FileId, SnapshotId)>,
    /// The way that most bytes took.
    pub method: Method,
    pub duration: Duration,
}

/// What it takes to sort a task's rows into the same order again, and to know that it is the same.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sorting {
    /// Of the outputs' row ids, in their order within each partition or slab.
    pub checksum: u32,
    /// The call's limits, and the tasks that shared them. They decide which rows a clustering samples.
    pub threads: usize,
    pub memory: u64,
    pub beside: usize,
}

impl Rewritten {
    /// The data files and the delete files, in the order in which a commit gives them ids.
    pub fn files(&self) -> impl Iterator<Item = &StoredFile> {
        let mut files = Vec::new();
        for output in &self.outputs {
            files.push(&output.stored);
            if let Some(deletes) = &output.deletes {
                files.push(&deletes.stored);
            }
        }
        files.extend(self.folded.iter().map(|(_, deletes)| &deletes.stored));
        files.extend(self.successor.iter().map(|deletes| &deletes.stored));
        files.into_iter()
    }

    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut StoredFile> {
        let mut files = Vec::new();
        for output in &mut self.outputs {
            files.push(&mut output.stored);
            if let Some(deletes) = &mut output.deletes {
                files.push(&mut deletes.stored);
            }
        }
        files.extend(self.folded.iter_mut().map(|(_, deletes)| &mut deletes.stored));
        files.into_iter()
    }

    pub fn bytes(&self) -> u64 {
        self.files().map(|file| file.size).sum()
    }

    pub fn live_rows(&self) -> u64 {
        let deleted: u64 = self.outputs.iter().flat_map(|output| &output.deletes).map(|deletes| deletes.count).sum();
        self.rows().saturating_sub(deleted)
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files().map(|file| file.path.as_str())
    }

    pub fn rows(&self) -> u64 {
        self.outputs.iter().map(|output| output.rows).sum()
    }
}

/// A data file that a task has written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub stored: StoredFile,
    pub partition: Partition,
    pub rows: u64,
    pub row_groups: u64,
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
        let deletes = Deletes { files: output.deletes.iter().map(Into::into).collect(), ..Deletes::default() };
        Self {
            stored: output.stored.clone(),
            rows: output.rows,
            begin,
            last,
            is_dated: output.snapshots.is_some(),
            row_id_start: output.row_id_start,
            deletes,
            ..Self::default()
        }
    }
}

/// A delete file that a task has written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewDeleteFile {
    pub stored: StoredFile,
    pub count: u64,
    pub row_groups: u64,
    /// The snapshots of its first and its last delete. On the output of a major compaction they mean nothing: such a
    /// delete file has no snapshot column, and begins at the commit as its data file does.
    pub begin: SnapshotId,
    pub last: SnapshotId,
}

impl From<&NewDeleteFile> for DeleteFile {
    fn from(file: &NewDeleteFile) -> Self {
        Self {
            id: FileId::default(),
            stored: file.stored.clone(),
            is_vector: false,
            count: file.count,
            begin: file.begin,
            last: file.last,
            is_dated: true,
            may_reach: None,
            end: None,
        }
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
    /// Whether `min` and `max` are values that the file holds, and not only bounds.
    pub exact: bool,
    pub has_nan: Option<bool>,
    pub extra: Option<String>,
}
