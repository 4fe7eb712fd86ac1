//! Reads, creates and removes the files of a lake.

use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use parking_lot::Mutex;

use super::paths::{is_http, local};
use super::sync::{create_folder, sync_file, sync_file_system};
use crate::host::{Connection, FileReader, FileWriter, Value};
use crate::model::{Error, Result, StoredFile};

const UPLOAD_LIMIT: &str = "s3_uploader_max_filesize";

pub struct Storage {
    /// It has a transaction open, which remote storage needs for its secrets, and which touches no catalog.
    connection: Connection,
    /// Idle connections on which opening a remote file downloads it in one request.
    downloaders: Mutex<Vec<Connection>>,
    /// The files that it has created. It removes no other.
    created: Mutex<foldhash::HashSet<String>>,
    discarded: Mutex<DiscardedFiles>,
}

/// Discarded files that are still in storage.
#[derive(Default)]
pub struct DiscardedFiles {
    /// These are remote, so DuckDB's C API cannot remove them.
    pub created_here: Vec<String>,
    /// Only a task's result says that these are its own, so they must pass the gate.
    pub from_elsewhere: Vec<String>,
}

impl Storage {
    pub fn new(connection: &Connection) -> Result<Self> {
        let connection = connection.sibling()?;
        // Each upload holds a ten-thousandth of this in memory, and many are open at once.
        if connection.text_setting(UPLOAD_LIMIT)? == "800GB" {
            set_if_allowed(&connection, UPLOAD_LIMIT, "50GB".into());
        }
        connection.execute("BEGIN", &[])?;
        Ok(Self { connection, downloaders: Mutex::default(), created: Mutex::default(), discarded: Mutex::default() })
    }

    /// The same storage, asked afresh whether a file is there.
    pub fn uncached(&self) -> Result<Self> {
        let storage = Self::new(&self.connection)?;
        set_if_allowed(&storage.connection, "enable_http_metadata_cache", false.into());
        Ok(storage)
    }

    pub fn connect(&self) -> Result<Connection> {
        self.connection.sibling()
    }

    pub fn read(&self, file: &StoredFile, range: Range<u64>) -> Result<Bytes> {
        if range.start > range.end || range.end > file.size {
            return Err(Error::file(&file.path, "its footer points outside it"));
        }
        if range == (0..file.size) && is_http(&file.path) {
            return self.download(file);
        }
        read(&self.connection, file, range)
    }

    fn download(&self, file: &StoredFile) -> Result<Bytes> {
        let idle = self.downloaders.lock().pop();
        let downloader = match idle {
            Some(downloader) => downloader,
            None => self.new_downloader()?,
        };
        let bytes = read(&downloader, file, 0..file.size)?;
        // DuckDB keeps a download until a query ends.
        downloader.execute("SELECT 1", &[])?;
        self.downloaders.lock().push(downloader);
        Ok(bytes)
    }

    fn new_downloader(&self) -> Result<Connection> {
        let connection = self.connect()?;
        set_if_allowed(&connection, "force_download", true.into());
        set_if_allowed(&connection, "httpfs_connection_caching", true.into());
        connection.execute("BEGIN", &[])?;
        Ok(connection)
    }

    /// The folder to which DuckDB spills. It is empty where the user has turned spilling off.
    pub fn temp_directory(&self) -> Result<String> {
        self.connection.text_setting("temp_directory")
    }

    /// A local folder that DuckDB may write to, for files that are soon removed. It ends in a separator.
    pub(super) fn scratch_folder(&self) -> Result<String> {
        if self.connection.setting("enable_external_access")? == Value::Bool(false) {
            // DuckDB then still allows its own.
            return Ok(self.temp_directory()? + "/");
        }
        Ok(format!("{}/", std::env::temp_dir().display()))
    }

    pub fn size(&self, path: &str) -> Result<u64> {
        FileReader::open(&self.connection, path)?.size()
    }

    /// Makes the folder only once DuckDB has tried to write there, and so has found the place allowed.
    pub(super) fn create(&self, path: &str) -> Result<FileWriter<'_>> {
        self.created.lock().insert(path.into());
        let error = match FileWriter::create(&self.connection, path) {
            Ok(file) => return Ok(file),
            Err(error) => error,
        };
        let local_path = local(path);
        let Some(folder) = local_path.as_deref().and_then(Path::parent) else { return Err(error) };
        if error.to_string().contains("disabled by configuration") {
            return Err(error);
        }
        if !folder.exists() {
            create_folder(folder).map_err(|error| Error::file(path, error))?;
        }
        // If the folder is there, another thread may just have made it.
        FileWriter::create(&self.connection, path)
    }

    /// Makes sure that a file is there, and is whole.
    pub fn expect(&self, file: &StoredFile) -> Result<()> {
        open(&self.connection, file).map(drop)
    }

    /// Makes sure that a file which we wrote will outlast a crash. A finished upload does.
    pub fn sync(&self, file: &StoredFile) -> Result<()> {
        match local(&file.path) {
            Some(path) => sync_file(&path).map_err(|error| Error::file(&file.path, error)),
            None => Ok(()),
        }
    }

    /// As `sync` for each file, but far cheaper for many small ones. It says whether that could be done.
    pub fn sync_together<'f>(&self, files: impl Iterator<Item = &'f StoredFile>) -> bool {
        let paths: Option<Vec<_>> = files.map(|file| local(&file.path)).collect();
        paths.is_some_and(|paths| sync_file_system(&paths).is_ok())
    }

    /// Removes new files that will not be committed. Those that it cannot or may not remove wait for `take_discarded`.
    pub fn discard<'p>(&self, paths: impl Iterator<Item = &'p str>) {
        for path in paths {
            let was_created_here = self.created.lock().contains(path);
            match local(path) {
                _ if !was_created_here => self.discarded.lock().from_elsewhere.push(path.into()),
                // What cannot be removed is left to the removal of orphans.
                Some(path) => _ = std::fs::remove_file(path),
                None => self.discarded.lock().created_here.push(path.into()),
            }
        }
    }

    pub fn take_discarded(&self) -> DiscardedFiles {
        std::mem::take(&mut self.discarded.lock())
    }
}

/// For settings that only save requests or memory. A locked configuration refuses them.
fn set_if_allowed(connection: &Connection, setting: &str, value: Value) {
    let _ = connection.set(setting, &value);
}

fn open<'c>(connection: &'c Connection, file: &StoredFile) -> Result<FileReader<'c>> {
    let mut reader = FileReader::open(connection, &file.path)?;
    let size = reader.size()?;
    if size != file.size {
        return Err(Error::file(&file.path, format!("it has {size} bytes instead of {}", file.size)));
    }
    Ok(reader)
}

fn read(connection: &Connection, file: &StoredFile, range: Range<u64>) -> Result<Bytes> {
    let mut buffer = Vec::new();
    open(connection, file)?.read(range.start, (range.end - range.start) as usize, &mut buffer)?;
    Ok(buffer.into())
}
