//! Data files and their deletes, as the catalog lists them.

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::model::{Error, FieldId, FileId, InlinedRows, Result, SnapshotId, Timestamp};

/// A file's encryption key. It is never printed, and never serialised with the value that holds it.
#[derive(Clone, PartialEq, Eq)]
pub struct Key(pub Box<[u8]>);

impl Key {
    /// A new random key.
    pub fn generate() -> Result<Self> {
        let mut key = [0; 32];
        getrandom::fill(&mut key).map_err(|error| Error::Internal(format!("no randomness for a key: {error}")))?;
        Ok(Self(key.into()))
    }
}

impl std::fmt::Debug for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Key(..)")
    }
}

/// A data or delete file as storage has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredFile {
    /// In full, with the data path.
    pub path: String,
    pub size: u64,
    /// Zero where the catalog does not know it.
    pub footer_size: u64,
    #[serde(skip)]
    pub key: Option<Key>,
}

impl StoredFile {
    /// The time in the UUID of version 7 that DuckLake names its files with.
    pub fn made(&self) -> Option<Timestamp> {
        let (_, after_prefix) = self.path.rsplit_once("ducklake-")?;
        // Our own outputs have more after the UUID. A folder's name says nothing about the file.
        if after_prefix.contains(['/', '\\']) {
            return None;
        }
        let uuid = after_prefix.get(..uuid::fmt::Hyphenated::LENGTH)?;
        let (seconds, nanos) = uuid::Uuid::try_parse(uuid).ok()?.get_timestamp()?.to_unix();
        Some(Timestamp::default().plus(std::time::Duration::new(seconds, nanos)))
    }
}

/// Whether the path is a URL of an object store or a server.
pub fn is_remote(path: &str) -> bool {
    path.split_once("://").is_some_and(|(scheme, _)| scheme != "file")
}

/// A row of `ducklake_data_file`, with its deletes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    pub id: FileId,
    pub stored: StoredFile,
    /// Deleted ones included.
    pub rows: u64,
    pub begin: SnapshotId,
    /// The snapshot of its newest rows, which is `begin` unless it has a snapshot column.
    pub last: SnapshotId,
    /// Whether it has a snapshot column, as the output of a merge or a flush has.
    pub is_dated: bool,
    /// A row id column in the file wins over this.
    pub row_id_start: Option<i64>,
    /// The name mapping of an imported file.
    pub mapping: Option<i64>,
    pub deletes: Deletes,
    /// Set where `begin` has expired, and an earlier snapshot has not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hole: Option<Hole>,
    /// Set where this is no file of the lake, but a staged copy of rows that are being flushed.
    #[serde(skip)]
    pub inlined: Option<InlinedRows>,
}

/// The expired snapshots among which a file begins.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hole {
    pub first: SnapshotId,
    /// The retained snapshot after them, which is the first that sees the file.
    pub end: SnapshotId,
    /// The files from this id on were written after `end`.
    pub next_file_id: FileId,
}

impl DataFile {
    /// Its own, and those of its delete files.
    pub fn ids(&self) -> impl Iterator<Item = FileId> {
        self.deletes.files.iter().map(|file| file.id).chain([self.id])
    }

    /// No retained snapshot before this one sees the file, so none sees a row that was deleted before it.
    pub fn first_seen(&self, oldest: SnapshotId) -> SnapshotId {
        self.hole.map_or(oldest, |hole| hole.end)
    }

    /// Whether a retained snapshot may see one of its deleted rows, if only in its change feed.
    pub fn has_seen_deletes(&self, oldest: SnapshotId) -> bool {
        // As `DeleteFile::may_reach`.
        let may_reach =
            |hole: Hole| self.deletes.files.iter().any(|file| !file.is_dated && file.id >= hole.next_file_id);
        self.deletes.any_since(self.first_seen(oldest)) || self.hole.is_some_and(may_reach)
    }

    /// Whether the change feed misdates deletes that a snapshot from `oldest` on reports. DuckLake's first delete file
    /// for a data file has no snapshot column, and the feed then takes each row's own snapshot for its delete's.
    pub fn has_misdated_deletes(&self, oldest: SnapshotId) -> bool {
        let first_seen = self.first_seen(oldest);
        let is_undated = |file: &DeleteFile| file.end.is_none() && !file.is_dated && file.begin >= first_seen;
        self.is_dated && self.deletes.files.iter().any(is_undated)
    }
}

/// The deleted rows of one data file, wherever they are recorded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Deletes {
    /// Oldest first. Each holds all that the one before it does, and only the last is live.
    pub files: Vec<DeleteFile>,
    /// Those that the catalog holds itself, by position.
    pub inlined: Vec<Delete>,
    /// The snapshot of a DELETE that took all the remaining rows, and so ended the file. Only a commit finds one.
    pub emptied: Option<SnapshotId>,
    /// The positions of rows that a repair keeps out of its outputs, as if they had been deleted before every snapshot.
    #[serde(skip)]
    pub left_out: RoaringTreemap,
}

impl Deletes {
    pub fn leaving_out(left_out: RoaringTreemap) -> Self {
        Self { left_out, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.inlined.is_empty() && self.emptied.is_none() && self.left_out.is_empty()
    }

    /// Whether a row may have been deleted before a snapshot.
    pub fn any_before(&self, snapshot: SnapshotId) -> bool {
        !self.left_out.is_empty() || self.first().is_some_and(|first| first < snapshot)
    }

    /// Whether a row may have been deleted at a snapshot or later.
    fn any_since(&self, snapshot: SnapshotId) -> bool {
        let mut unstated = self.files.iter().filter_map(|file| file.may_reach);
        self.last().is_some_and(|last| last >= snapshot) || unstated.any(|reached| reached >= snapshot)
    }

    /// The snapshot of the earliest delete.
    pub fn first(&self) -> Option<SnapshotId> {
        let in_files = self.files.iter().map(|file| file.begin);
        in_files.chain(self.inlined_snapshots()).min()
    }

    /// The snapshot of the latest delete that the catalog states.
    pub fn last(&self) -> Option<SnapshotId> {
        let in_files = self.files.iter().map(|file| file.last);
        in_files.chain(self.inlined_snapshots()).max()
    }

    fn inlined_snapshots(&self) -> impl Iterator<Item = SnapshotId> {
        self.inlined.iter().map(|delete| delete.snapshot)
    }

    /// More than one is a fault, which racing writers can leave.
    pub fn live_files(&self) -> usize {
        self.files.iter().filter(|file| file.end.is_none()).count()
    }

    pub fn count(&self) -> u64 {
        self.files.last().map_or(0, |file| file.count) + self.inlined.len() as u64
    }
}

/// A row of `ducklake_delete_file`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeleteFile {
    pub id: FileId,
    pub stored: StoredFile,
    pub is_vector: bool,
    pub count: u64,
    pub begin: SnapshotId,
    /// The snapshot of its newest deletes, as the catalog states it.
    pub last: SnapshotId,
    /// Whether the catalog says that it has a snapshot column.
    pub is_dated: bool,
    /// DuckLake's flush states only the first snapshot of the delete file that it writes. If that one has expired and the flush
    /// has not, this is the oldest retained snapshot: the file may hold deletes that history still sees.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub may_reach: Option<SnapshotId>,
    pub end: Option<SnapshotId>,
}

/// One deleted row of a data file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Delete {
    pub position: u64,
    pub snapshot: SnapshotId,
}

/// Which table field a column of an imported file is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MappedName {
    pub name: String,
    pub field: FieldId,
    /// Its value is in the file's path, not in the file.
    pub in_path: bool,
    pub children: Vec<MappedName>,
}

/// The value of a key in a path such as `…/region=eu/…`, as DuckLake finds it: the outermost counts. It is not decoded.
pub fn value_in_path<'a>(path: &'a str, key: &str) -> Option<&'a str> {
    let folders_inside_out = path.rsplit(['/', '\\']).skip(1);
    let values = folders_inside_out.filter_map(|folder| folder.strip_prefix(key)?.strip_prefix('='));
    values.filter(|value| !value.contains(['=', '?', '\n'])).last()
}
