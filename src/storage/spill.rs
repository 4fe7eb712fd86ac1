//! A temporary file for rows that wait for their turn. It has no name, so it ends with its process, however that dies.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use parking_lot::Mutex;

use crate::model::{Error, Result};

pub struct SpillFile {
    file: Mutex<File>,
    folder: String,
}

/// Where some bytes lie in a spill file.
#[derive(Clone, Copy, Debug)]
pub struct Spilled {
    start: u64,
    length: usize,
}

impl SpillFile {
    /// `folder` is DuckDB's `temp_directory`. By default that lies in the working directory, which a container may
    /// keep read-only; the system's temporary folder then serves.
    pub fn create(folder: &str) -> Result<Self> {
        let file = create_in(Path::new(folder)).or_else(|error| tempfile::tempfile().map_err(|_| error));
        Ok(Self { file: Mutex::new(file.map_err(|error| failure(folder, error))?), folder: folder.into() })
    }

    pub fn append(&self, bytes: &[u8]) -> Result<Spilled> {
        let mut file = self.file.lock();
        let start = file.seek(SeekFrom::End(0)).map_err(|error| failure(&self.folder, error))?;
        file.write_all(bytes).map_err(|error| failure(&self.folder, error))?;
        Ok(Spilled { start, length: bytes.len() })
    }

    /// Replaces what `buffer` holds.
    pub fn read(&self, spilled: Spilled, buffer: &mut Vec<u8>) -> Result<()> {
        buffer.resize(spilled.length, 0);
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(spilled.start)).map_err(|error| failure(&self.folder, error))?;
        file.read_exact(buffer).map_err(|error| failure(&self.folder, error))
    }
}

/// DuckDB makes its folder when it first spills, and removes it only if it made it. So a folder that is not there
/// yet is left to DuckDB, and the file goes beside it.
fn create_in(folder: &Path) -> io::Result<File> {
    let folder = std::path::absolute(folder)?;
    let existing = folder.ancestors().find(|folder| folder.is_dir()).unwrap_or(&folder);
    tempfile::tempfile_in(existing)
}

fn failure(folder: &str, error: io::Error) -> Error {
    Error::Lake(format!(
        "rows that wait to be sorted cannot be kept in the temp_directory '{folder}': {error}; make room there, or \
         SET temp_directory to another folder"
    ))
}
