//! Reads, creates, syncs and removes files. DuckDB moves the bytes; its C API cannot do the rest.

use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use parking_lot::Mutex;

use crate::host::{Connection, FileReader, FileWriter, Value};
use crate::model::{Error, Result, StoredFile, is_remote};

const UPLOAD_LIMIT: &str = "s3_uploader_max_filesize";

pub struct Storage {
    /// It has a transaction open, which remote storage needs for its secrets, and which touches no catalog.
    connection: Connection,
    /// Idle connections on which opening a remote file downloads it in one request.
    downloaders: Mutex<Vec<Connection>>,
    litter: Mutex<Vec<String>>,
}

impl Storage {
    pub fn new(connection: &Connection) -> Result<Self> {
        let connection = connection.sibling()?;
        // Each upload holds a ten-thousandth of this in memory, and many are open at once.
        if connection.text_setting(UPLOAD_LIMIT)? == "800GB" {
            let _ = connection.set(UPLOAD_LIMIT, &"50GB".into());
        }
        connection.execute("BEGIN", &[])?;
        Ok(Self { connection, downloaders: Mutex::default(), litter: Mutex::default() })
    }

    pub fn uncached(&self) -> Result<Self> {
        let storage = Self::new(&self.connection)?;
        // A locked configuration refuses it.
        let _ = storage.connection.set("enable_http_metadata_cache", &false.into());
        Ok(storage)
    }

    pub fn connect(&self) -> Result<Connection> {
        self.connection.sibling()
    }

    pub fn read(&self, file: &StoredFile, range: Range<u64>) -> Result<Bytes> {
        if range.start > range.end || range.end > file.size {
            return Err(Error::file(&file.path, "its footer points outside it"));
        }
        if range != (0..file.size) || !is_http(&file.path) {
            return read(&self.connection, file, range);
        }
        let idle = self.downloaders.lock().pop();
        let downloader = idle.map_or_else(|| self.downloader(), Ok)?;
        let bytes = read(&downloader, file, range)?;
        // DuckDB keeps a download until a query ends.
        downloader.execute("SELECT 1", &[])?;
        self.downloaders.lock().push(downloader);
        Ok(bytes)
    }

    fn downloader(&self) -> Result<Connection> {
        let connection = self.connect()?;
        for setting in ["force_download", "httpfs_connection_caching"] {
            // They only save requests, and a locked configuration refuses them.
            let _ = connection.set(setting, &true.into());
        }
        connection.execute("BEGIN", &[]).map(|()| connection)
    }

    /// A local folder for files that are soon removed, ending in a separator.
    pub fn scratch_folder(&self) -> Result<String> {
        Ok(match self.connection.setting("enable_external_access")? {
            // DuckDB then still allows its own.
            Value::Bool(false) => self.connection.text_setting("temp_directory")? + "/",
            _ => format!("{}/", std::env::temp_dir().display()),
        })
    }

    pub fn size(&self, path: &str) -> Result<u64> {
        FileReader::open(&self.connection, path)?.size()
    }

    /// Makes the folder only once DuckDB has tried to write there, and so has found the place allowed.
    pub fn create(&self, path: &str) -> Result<FileWriter<'_>> {
        FileWriter::create(&self.connection, path).or_else(|error| {
            let refused = error.to_string().contains("disabled by configuration");
            match local(path).as_deref().and_then(Path::parent) {
                Some(folder) if !refused && !folder.exists() => {
                    std::fs::create_dir_all(folder).map_err(|error| Error::file(path, error))?;
                    folder.ancestors().skip(1).take(8).for_each(sync_folder);
                    FileWriter::create(&self.connection, path)
                }
                // Another thread may just have made it.
                Some(_) if !refused => FileWriter::create(&self.connection, path),
                _ => Err(error),
            }
        })
    }

    /// Makes sure that a file is there, and is whole.
    pub fn expect(&self, file: &StoredFile) -> Result<()> {
        open(&self.connection, file).map(drop)
    }

    /// Makes sure that a file which we wrote will outlast a crash. A finished upload does.
    pub fn sync(&self, file: &StoredFile) -> Result<()> {
        let Some(path) = local(&file.path) else { return Ok(()) };
        let synced = std::fs::OpenOptions::new().write(true).open(&path).and_then(|handle| handle.sync_all());
        synced.map_err(|error| Error::file(&file.path, error))?;
        path.parent().into_iter().for_each(sync_folder);
        Ok(())
    }

    /// Syncs the whole file system that holds these files, if it is one on which that is as safe as syncing each.
    #[cfg(target_os = "linux")]
    fn sync_file_system<'f>(mut files: impl Iterator<Item = &'f StoredFile>) -> Option<()> {
        use std::os::unix::fs::MetadataExt;
        const EXT4_XFS_BTRFS: [u32; 3] = [0xef53, 0x5846_5342, 0x9123_683e];
        let first = std::fs::File::open(local(&files.next()?.path)?).ok()?;
        let device = first.metadata().ok()?.dev();
        let beside = |file: &StoredFile| {
            local(&file.path).and_then(|path| path.metadata().ok()).is_some_and(|found| found.dev() == device)
        };
        let known = EXT4_XFS_BTRFS.contains(&(rustix::fs::fstatfs(&first).ok()?.f_type as u32));
        (known && files.all(beside)).then(|| rustix::fs::syncfs(&first).ok())?
    }

    #[cfg(not(target_os = "linux"))]
    fn sync_file_system<'f>(_: impl Iterator<Item = &'f StoredFile>) -> Option<()> {
        None
    }

    /// As `sync` for each file, but far cheaper for many small ones. It says whether that could be done.
    pub fn sync_together<'f>(&self, files: impl Iterator<Item = &'f StoredFile>) -> bool {
        Self::sync_file_system(files).is_some()
    }

    /// Removes new files that will not be committed. Remote ones wait for `take_litter`.
    pub fn discard<'p>(&self, paths: impl Iterator<Item = &'p str>) {
        let remote: Vec<_> = paths.filter(|path| !Self::remove_local(path)).map(String::from).collect();
        self.litter.lock().extend(remote);
    }

    /// The discarded files that only DuckLake can remove.
    pub fn take_litter(&self) -> Vec<String> {
        std::mem::take(&mut self.litter.lock())
    }

    /// Removes a local file, and says whether it was one. What cannot be removed is left to DuckLake's clean-up of orphans.
    fn remove_local(path: &str) -> bool {
        local(path).map(std::fs::remove_file).is_some()
    }
}

fn is_http(path: &str) -> bool {
    path.split_once("://")
        .is_some_and(|(scheme, _)| ["s3", "s3a", "s3n", "gs", "gcs", "r2", "http", "https"].contains(&scheme))
}

/// The path as DuckDB's local file system takes it.
fn local(path: &str) -> Option<PathBuf> {
    let plain =
        ["file://localhost", "file://", "file:"].iter().find_map(|prefix| path.strip_prefix(prefix)).unwrap_or(path);
    match plain.strip_prefix("~/") {
        _ if is_remote(path) => None,
        Some(rest) => Some(std::env::home_dir()?.join(rest)),
        None => Some(plain.into()),
    }
}

/// Not every system can sync a folder, and those that cannot keep its entries without.
fn sync_folder(folder: &Path) {
    let _ = std::fs::File::open(folder).and_then(|folder| folder.sync_all());
}

fn check_size(file: &StoredFile, size: u64) -> Result<()> {
    if size == file.size {
        Ok(())
    } else {
        Err(Error::file(&file.path, format!("it has {size} bytes instead of {}", file.size)))
    }
}

fn open<'c>(connection: &'c Connection, file: &StoredFile) -> Result<FileReader<'c>> {
    let mut reader = FileReader::open(connection, &file.path)?;
    check_size(file, reader.size()?).map(|()| reader)
}

fn read(connection: &Connection, file: &StoredFile, range: Range<u64>) -> Result<Bytes> {
    let mut buffer = Vec::new();
    open(connection, file)?.read(range.start, (range.end - range.start) as usize, &mut buffer)?;
    Ok(buffer.into())
}
