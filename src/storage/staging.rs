//! Local files that DuckDB writes for one task, and that the task reads again.
//!
//! DuckDB needs their paths, so they cannot be without a name, and a killed process leaves them behind. Therefore
//! the task holds a lock on a marker beside them, which ends with its process. The next task that stages files in
//! that folder removes those whose marker is free.

use std::fs::File;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tempfile::TempDir;

use super::drafts::{Draft, Drafts};
use super::files::Storage;
use super::paths::{Role, local, new_path};
use crate::model::{Error, FileId, Result};

const MARKER_EXTENSION: &str = "lake_compactor-lock";

/// The staged files of one task. Dropping it removes them.
pub struct Staging<'a> {
    /// It comes first, so that the files go before their markers.
    drafts: Drafts<'a>,
    storage: &'a Storage,
    folder: Option<&'a str>,
    markers: Mutex<Vec<Marker>>,
}

struct Marker {
    path: PathBuf,
    _locked: File,
}

impl<'a> Staging<'a> {
    /// `folder` is local. Without one, the files go to the scratch folder.
    pub fn new(storage: &'a Storage, folder: Option<&'a str>, first_input: FileId) -> Self {
        Self { drafts: Drafts::new(storage, first_input), storage, folder, markers: Mutex::default() }
    }

    pub fn create(&self) -> Result<Draft<'a>> {
        let draft = match self.folder {
            Some(folder) => self.drafts.create(folder, Role::Staged)?,
            None => self.drafts.create(&self.storage.scratch_folder()?, Role::Staged)?,
        };
        let path = local(&draft.path).ok_or_else(|| Error::file(&draft.path, "a staged file must be local"))?;
        let mut markers = self.markers.lock();
        markers.push(Marker::beside(&path).map_err(|error| Error::file(&draft.path, error))?);
        if let (Some(folder), 1) = (path.parent(), markers.len()) {
            remove_abandoned(folder);
        }
        Ok(draft)
    }
}

/// A private folder in the scratch folder, for any number of staged files. Dropping it removes it.
pub struct StagingFolder {
    /// It comes first, so that it goes before its marker.
    folder: TempDir,
    _marker: Marker,
}

impl StagingFolder {
    pub fn create(storage: &Storage) -> Result<Self> {
        let scratch = storage.scratch_folder()?;
        let create = || {
            std::fs::create_dir_all(&scratch)?;
            remove_abandoned(Path::new(&scratch));
            let mut builder = tempfile::Builder::new();
            builder.prefix("ducklake-").suffix("-staged");
            #[cfg(unix)]
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
            let folder = builder.tempdir_in(&scratch)?;
            Ok(Self { _marker: Marker::beside(folder.path())?, folder })
        };
        create().map_err(|error: std::io::Error| Error::file(&scratch, error))
    }

    /// It ends in a separator.
    pub fn path(&self) -> String {
        format!("{}/", self.folder.path().display())
    }

    pub fn new_path(&self) -> String {
        new_path(&self.path(), Role::Staged, FileId::default())
    }
}

impl Marker {
    fn beside(staged: &Path) -> std::io::Result<Self> {
        // It gets its name only once it is locked, or another task could take it for abandoned.
        let folder = staged.parent().unwrap_or(Path::new("."));
        let unnamed = tempfile::NamedTempFile::new_in(folder)?;
        // On a file system without locks no task can take it either, so nothing is removed there.
        let _ = unnamed.as_file().try_lock();
        let path = staged.with_extension(MARKER_EXTENSION);
        Ok(Self { _locked: unnamed.persist(&path)?, path })
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// Whatever fails here is tried again by the next task.
fn remove_abandoned(folder: &Path) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let marker = entry.path();
        let staged = marker.with_extension("parquet");
        let is_marker = marker.extension().is_some_and(|extension| extension == MARKER_EXTENSION)
            && staged.to_string_lossy().ends_with(&Role::Staged.ending());
        if is_marker && File::open(&marker).is_ok_and(|file| file.try_lock().is_ok()) {
            let _ = std::fs::remove_file(staged);
            let _ = std::fs::remove_dir_all(marker.with_extension(""));
            let _ = std::fs::remove_file(marker);
        }
    }
}
