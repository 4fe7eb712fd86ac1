//! New files that no catalog row names yet. Each is recorded before it exists, so that none is left behind.

use parking_lot::Mutex;

use super::direct::DirectFile;
use super::early_sync::EarlySync;
use super::files::Storage;
use super::paths::{Role, local, new_path};
use crate::host::FileWriter;
use crate::model::{Error, FileId, Key, Result};

/// A local file is written directly from here on. For a smaller one, setting that up would cost more than it saves.
const CACHED_BYTES: usize = 12 << 20;

/// The new files of one task. Dropping it removes them.
pub struct Drafts<'a> {
    /// `None` in a trial, which writes nothing.
    storage: Option<&'a Storage>,
    first_input: FileId,
    key: Option<Key>,
    paths: Mutex<Vec<String>>,
}

/// One new file that is being written.
pub struct Draft<'a> {
    pub path: String,
    /// The key that it is to have, where that is no fresh one.
    pub key: Option<Key>,
    file: Option<FileWriter<'a>>,
    /// The bytes that `file` is still to take, before it is decided whether `direct` takes the others.
    bytes_to_cache: Option<usize>,
    direct: Option<DirectFile>,
    /// `None` for a remote file, and in a trial.
    early_sync: Option<EarlySync>,
}

impl<'a> Drafts<'a> {
    pub fn new(storage: &'a Storage, first_input: FileId) -> Self {
        Self { storage: Some(storage), first_input, key: None, paths: Mutex::default() }
    }

    pub fn with_key(mut self, key: Option<&Key>) -> Self {
        self.key = key.cloned();
        self
    }

    /// Drafts whose bytes go nowhere, so that their sizes can be learned.
    pub fn for_trial() -> Self {
        Self { storage: None, first_input: FileId::default(), key: None, paths: Mutex::default() }
    }

    pub fn create(&self, folder: &str, role: Role) -> Result<Draft<'a>> {
        let path = new_path(folder, role, self.first_input);
        self.paths.lock().push(path.clone());
        let file = self.storage.map(|storage| storage.create(&path)).transpose()?;
        let early_sync = if file.is_some() { local(&path).map(EarlySync::new) } else { None };
        Ok(Draft { path, key: self.key.clone(), file, bytes_to_cache: Some(CACHED_BYTES), direct: None, early_sync })
    }

    /// Keeps these files. Any others are removed.
    pub fn keep<'p>(self, kept: impl Iterator<Item = &'p str>) {
        let kept: foldhash::HashSet<_> = kept.collect();
        self.paths.lock().retain(|path| !kept.contains(path.as_str()));
    }
}

impl Drop for Drafts<'_> {
    fn drop(&mut self) {
        if let Some(storage) = self.storage {
            storage.discard(self.paths.get_mut().iter().map(String::as_str));
        }
    }
}

impl Draft<'_> {
    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        let failed = |error| Error::storage(&self.path, error);
        if let Some(sync) = &mut self.early_sync {
            sync.wrote(bytes.len());
        }
        if let Some(room) = self.bytes_to_cache {
            self.bytes_to_cache = room.checked_sub(bytes.len());
            if self.bytes_to_cache.is_none()
                && let Some(path) = local(&self.path)
            {
                file.write(&bytes[..room])?;
                bytes = &bytes[room..];
                self.direct = DirectFile::open(path, CACHED_BYTES).map_err(failed)?;
            }
        }
        match &mut self.direct {
            Some(direct) => direct.write(bytes).map_err(failed),
            None => file.write(bytes),
        }
    }

    /// For when the next bytes have yet to be computed. A sync would hold up direct writes that come beside it.
    pub fn sync_meanwhile(&mut self) -> Result<()> {
        let Some(sync) = &mut self.early_sync else { return Ok(()) };
        sync.begin().map_err(|error| Error::storage(&self.path, error))
    }

    /// Completes an upload. A local file is not yet wholly synced by it.
    pub fn finish(self) -> Result<()> {
        if let Some(direct) = self.direct {
            direct.finish().map_err(|error| Error::storage(&self.path, error))?;
        }
        if let Some(mut sync) = self.early_sync {
            sync.wait().map_err(|error| Error::storage(&self.path, error))?;
        }
        match self.file {
            Some(file) => file.finish(),
            None => Ok(()),
        }
    }
}
