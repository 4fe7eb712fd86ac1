//! What storage holds, whatever the catalog says.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::files::Storage;
use super::paths::local;
use super::spelling::{below, is_relative};
use crate::model::{Cancel, Error, Result, Timestamp, is_remote, parallel};

/// Requests to remote storage that wait at once.
const REMOTE_REQUESTS: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct ListedFile {
    /// It begins with the folder that was listed, as that was spelled.
    pub path: String,
    pub size: u64,
    pub modified: Timestamp,
}

impl Storage {
    /// The files in a folder, at any depth. It follows no link, and leaves out a file that vanishes meanwhile.
    pub fn list(&self, folder: &str, cancel: &Cancel) -> Result<Vec<ListedFile>> {
        let connection = self.connect()?;
        let pattern = literal_in_pattern(folder);
        let Some(local_folder) = local(folder) else {
            // The store's listing has these columns, so no object is opened.
            let sql = "SELECT filename, size, last_modified::TIMESTAMPTZ AS modified FROM system.main.read_blob($1)
                       WHERE last_modified IS NOT NULL";
            return connection.interruptible(cancel, || {
                connection.query(sql, &[format!("{pattern}**").into()], |row| {
                    Ok(ListedFile {
                        path: row.get("filename")?,
                        size: row.get("size")?,
                        modified: row.get("modified")?,
                    })
                })
            });
        };
        // DuckDB says whether the folder may be read. Its own listing opens each file, and fails on one that has gone.
        connection.execute("FROM system.main.glob($1) LIMIT 1", &[format!("{pattern}*").into()])?;
        let mut files = Vec::new();
        let mut folders = vec![(folder.to_string(), local_folder)];
        while let Some((spelled, folder)) = folders.pop() {
            cancel.check()?;
            unless_gone(read_folder(&spelled, &folder, &mut files, &mut folders))
                .map_err(|error| Error::file(&spelled, error))?;
        }
        files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    /// The size of each file, or why it cannot be opened.
    pub fn sizes(&self, paths: &[&str], cancel: &Cancel) -> Result<Vec<Result<u64>>> {
        let width = if paths.iter().any(|path| is_remote(path)) { REMOTE_REQUESTS } else { 1 };
        parallel::collect(width, paths, |path| {
            cancel.check()?;
            Ok::<_, Error>(self.size(path))
        })
    }

    /// For each file, whether it is certainly not there. One that cannot be reached from here may be.
    pub fn are_gone(&self, paths: &[&str], cancel: &Cancel) -> Result<Vec<bool>> {
        let connection = self.connect()?;
        let is_gone = |(path, size): (&&str, Result<u64>)| {
            // A pattern that finds nothing is no error, unlike a lack of access. This one matches only the path.
            let Some((last, _)) = path.char_indices().next_back() else { return true };
            let pattern = format!("{}[{}]", literal_in_pattern(&path[..last]), &path[last..]);
            let found = || connection.query("FROM system.main.glob($1)", &[pattern.into()], |_| Ok(()));
            size.is_err() && !is_relative(path) && found().is_ok_and(|found| found.is_empty())
        };
        Ok(paths.iter().zip(self.sizes(paths, cancel)?).map(is_gone).collect())
    }

    /// Whether storage has answered that a file is not there. An empty folder in place of the data path, or of an
    /// import's folder, and a link to nothing, are taken for a disk that is not mounted.
    pub fn has_lost(&self, path: &str, data_path: &str, cancel: &Cancel) -> Result<bool> {
        let Some(file) = local(path) else { return Ok(self.are_gone(&[path], cancel)?[0]) };
        let root = if below(data_path, path).is_some() { local(data_path) } else { file.parent().map(Into::into) };
        let is_mounted = root.is_some_and(|root| std::fs::read_dir(root).is_ok_and(|mut all| all.next().is_some()));
        let has_a_dead_link = file.ancestors().any(|path| path.is_symlink() && !path.exists());
        let is_absent = file.metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        Ok(is_mounted && !has_a_dead_link && is_absent)
    }
}

/// Removes the local folders named `key=value` that hold no file, at any depth. It follows no link.
pub fn remove_empty_partition_folders(below: &str) {
    if let Some(folder) = local(below) {
        remove_empty_partitions_in(&folder);
    }
}

fn remove_empty_partitions_in(folder: &Path) {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        remove_empty_partitions_in(&entry.path());
        if entry.file_name().as_encoded_bytes().contains(&b'=') {
            // It fails for a folder that is not empty.
            let _ = std::fs::remove_dir(entry.path());
        }
    }
}

fn read_folder(
    spelled: &str,
    folder: &Path,
    files: &mut Vec<ListedFile>,
    folders: &mut Vec<(String, PathBuf)>,
) -> io::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        // No catalog can hold a name that is not UTF-8.
        let Ok(name) = entry.file_name().into_string() else { continue };
        let Some(metadata) = unless_gone(entry.metadata())? else { continue };
        if metadata.is_dir() {
            folders.push((format!("{spelled}{name}/"), entry.path()));
        } else if metadata.is_file() {
            let since_1970 = metadata.modified()?.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
            let modified = Timestamp::default().plus(since_1970);
            files.push(ListedFile { path: format!("{spelled}{name}"), size: metadata.len(), modified });
        }
    }
    Ok(())
}

/// A folder that may not be read, such as `lost+found`, holds nothing that could be removed.
fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => Ok(None),
        result => result.map(Some),
    }
}

/// Unescaped, a folder named `a*` would also list its neighbours, whose files would all pass for orphans.
pub(super) fn literal_in_pattern(folder: &str) -> String {
    let mut pattern = String::new();
    for character in folder.chars() {
        match character {
            '*' | '?' | '[' => pattern.extend(['[', character, ']']),
            _ => pattern.push(character),
        }
    }
    pattern
}
