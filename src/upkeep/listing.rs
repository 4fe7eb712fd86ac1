//! What storage holds, whatever the catalog says.

use crate::host::Connection;
use crate::model::{Cancel, Error, Result, Timestamp, is_remote, parallel};
use crate::storage::Storage;

/// Requests to remote storage that wait at once.
const REMOTE_REQUESTS: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct ListedFile {
    pub path: String,
    pub size: u64,
    pub modified: Timestamp,
}

/// The Parquet and Puffin files in a folder, at any depth.
pub fn list(connection: &Connection, folder: &str, cancel: &Cancel) -> Result<Vec<ListedFile>> {
    let sql = "SELECT filename, size, last_modified::TIMESTAMPTZ FROM system.main.read_blob($1)
               WHERE last_modified IS NOT NULL AND (suffix(filename, '.parquet') OR suffix(filename, '.puffin'))";
    let pattern = format!("{}**", literal_in_pattern(folder));
    connection.interruptible(cancel, || {
        connection.query(sql, &[pattern.into()], |mut row| {
            Ok(ListedFile { path: row.next()?, size: row.next()?, modified: row.next()? })
        })
    })
}

/// Unescaped, a folder named `a*` would also list its neighbours, whose files would all pass for orphans.
fn literal_in_pattern(folder: &str) -> String {
    let mut pattern = String::new();
    for character in folder.chars() {
        match character {
            '*' | '?' | '[' => pattern.extend(['[', character, ']']),
            _ => pattern.push(character),
        }
    }
    pattern
}

/// The size of each file. One that cannot be opened counts as empty.
pub fn sizes(storage: &Storage, paths: &[&str], cancel: &Cancel) -> Result<Vec<u64>> {
    let width = if paths.iter().any(|path| is_remote(path)) { REMOTE_REQUESTS } else { 1 };
    parallel::collect(width, paths, |path| {
        cancel.check()?;
        Ok::<_, Error>(storage.size(path).unwrap_or(0))
    })
}

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
