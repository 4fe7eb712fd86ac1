//! Tells whether two paths may mean one file, however each is spelled.

use percent_encoding::percent_decode_str;

use super::paths::{file_name, local};
use crate::model::{Error, Result};

/// Whether a file is named as DuckLake and we name ours. Such a name holds a UUID, so no other file has it.
pub fn has_lake_name(path: &str) -> bool {
    file_name(path).starts_with("ducklake-")
}

/// Whether a path means another file in another working directory.
pub fn is_relative(path: &str) -> bool {
    local(path).is_some_and(|path| path.is_relative())
}

/// A local path with every link resolved, in the letter case that the file system has.
pub fn real_path(path: &str) -> Result<String> {
    let local = local(path).ok_or_else(|| Error::file(path, "it is not local"))?;
    let real = std::fs::canonicalize(local).map_err(|error| Error::file(path, error))?;
    Ok(real.to_string_lossy().into())
}

/// The rest of a path that begins with this folder and stays inside it, with `/` as its separator.
pub fn below(folder: &str, path: &str) -> Option<String> {
    let rest = path.replace('\\', "/").strip_prefix(&folder.replace('\\', "/"))?.to_string();
    rest.split('/').all(|part| part != "..").then_some(rest)
}

/// A set of files. In doubt it holds a file, since that only keeps the file from being removed.
#[derive(Default)]
pub struct FileSet {
    hasher: foldhash::quality::RandomState,
    /// Hashes, since a lake can have millions of files.
    keys: foldhash::HashSet<u64>,
}

impl FileSet {
    /// Adds a file that a lake wrote. Its name is enough, so storage is not asked.
    pub fn insert_by_name(&mut self, path: &str) {
        self.insert_key(&name_key(path));
    }

    pub fn insert(&mut self, path: &str) {
        let places = places_of(path);
        for place in &places {
            self.insert_key(place);
        }
        // A relative path may have been meant from another folder.
        if places.is_empty() || is_relative(path) {
            self.insert_by_name(path);
        }
        for named in places.iter().map(String::as_str).chain([path]).filter(|path| has_lake_name(path)) {
            self.insert_by_name(named);
        }
    }

    pub fn contains_name(&self, path: &str) -> bool {
        self.has_key(&name_key(path))
    }

    pub fn contains(&self, path: &str) -> bool {
        self.contains_name(path) || places_of(path).iter().any(|place| self.has_key(place))
    }

    fn insert_key(&mut self, key: &str) {
        self.keys.insert(std::hash::BuildHasher::hash_one(&self.hasher, key));
    }

    fn has_key(&self, key: &str) -> bool {
        self.keys.contains(&std::hash::BuildHasher::hash_one(&self.hasher, key))
    }
}

fn name_key(path: &str) -> String {
    file_name(path).to_lowercase()
}

/// Where a path may lead. There is no such place for a local path that leads nowhere.
fn places_of(path: &str) -> Vec<String> {
    match path.split_once("://").filter(|_| local(path).is_none()) {
        Some((_, address)) => object_keys(address),
        None => real_path(path).into_iter().collect(),
    }
}

/// One object has many addresses: by several schemes, and by a host name that has the bucket in it or after it.
/// So only the key within the bucket counts.
fn object_keys(address: &str) -> Vec<String> {
    let address = address.split('?').next().unwrap_or(address);
    let address = percent_decode_str(address).decode_utf8_lossy();
    let mut parts = address.split(['/', '\\']);
    let may_be_a_host = parts.next().is_some_and(|first| first.contains(['.', ':']));
    let mut key = Vec::new();
    for part in parts {
        match part {
            "" | "." => {}
            ".." => _ = key.pop(),
            _ => key.push(part),
        }
    }
    let mut keys = vec![format!("://{}", key.join("/"))];
    if may_be_a_host && key.len() > 1 {
        keys.push(format!("://{}", key[1..].join("/")));
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_is_found_by_each_of_its_addresses() {
        let addresses = [
            "s3://bucket/day=1/a b.parquet",
            "s3a://bucket/day=1//./a b.parquet?s3_region=eu-west-1",
            "https://bucket.s3.example/day%3D1/a%20b.parquet",
            "http://127.0.0.1:9000/bucket/x/../day=1/a b.parquet",
        ];
        for inserted in addresses {
            let mut set = FileSet::default();
            set.insert(inserted);
            assert!(addresses.iter().all(|address| set.contains(address)), "{inserted}");
            assert!(!set.contains("s3://bucket/day=2/a b.parquet"), "{inserted}");
        }
    }

    #[test]
    fn a_path_that_leads_nowhere_from_here_stands_for_every_file_of_its_name() {
        let mut set = FileSet::default();
        set.insert(r"Z:\Exports\Report.PARQUET");
        assert!(set.contains("z:/exports/report.parquet") && !set.contains(r"Z:\Exports\other.parquet"));
    }

    #[test]
    fn a_path_is_below_a_folder_with_either_separator_unless_it_leaves_it() {
        assert_eq!(below(r"C:\lake\", r"C:\lake/main\t/a.parquet").as_deref(), Some("main/t/a.parquet"));
        for path in [r"D:\lake\a.parquet", r"C:\lake2\a.parquet", r"C:\lake\main\..\..\a.parquet"] {
            assert_eq!(below(r"C:\lake\", path), None, "{path}");
        }
    }
}
