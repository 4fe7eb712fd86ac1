//! Finds the outputs of compactions that storage has lost. Their inputs may then be the last copy of their rows.
//!
//! The catalog does not say which output replaced which input. But an output is in its inputs' table, and has a
//! higher id. That also holds for what DuckLake's own compaction wrote, and through any number of merges.

use foldhash::{HashMap, HashSet};

use crate::catalog::{Catalog, FileRow};
use crate::model::{Cancel, Error, FileId, Result, TableId, is_remote};
use crate::storage::Storage;

/// Beyond so many remote files, listing the data path takes fewer requests than asking for each.
const MOST_REQUESTS: usize = 2000;

pub(super) struct LostOutput {
    pub id: FileId,
    pub table: TableId,
    /// It names the file.
    pub cause: String,
}

#[derive(Default)]
pub(super) struct Outputs {
    found_whole: HashSet<FileId>,
}

impl Outputs {
    /// The lost outputs from an id on, of these tables or else of all. `released` are taken to be gone.
    pub fn lost(
        &mut self,
        catalog: &Catalog,
        (first, tables): (FileId, Option<&[TableId]>),
        released: &HashSet<FileId>,
        cancel: &Cancel,
    ) -> Result<Vec<LostOutput>> {
        let storage = Storage::new(catalog.connection())?.uncached()?;
        let mut lost_before = HashSet::default();
        // Another call may merge an output again and remove it while we look. So one is lost only if the catalog
        // still names it afterwards.
        loop {
            let mut unseen = Vec::new();
            catalog.for_each_file_row(first, tables, cancel, |row| {
                if row.may_be_output && !self.found_whole.contains(&row.id) && !released.contains(&row.id) {
                    unseen.push(row);
                }
            })?;
            let mut lost = Vec::new();
            for (row, size) in unseen.iter().zip(sizes(&storage, &catalog.lake.data_path, &unseen, cancel)?) {
                let error = match size {
                    Ok(size) if size == row.size => {
                        self.found_whole.insert(row.id);
                        continue;
                    }
                    Ok(size) => Error::file(&row.path, format!("it has {size} bytes instead of {}", row.size)),
                    Err(error) => error,
                };
                lost.push(LostOutput { id: row.id, table: row.table, cause: error.to_string() });
            }
            if lost.iter().all(|output| lost_before.contains(&output.id)) {
                return Ok(lost);
            }
            lost_before.extend(lost.iter().map(|output| output.id));
        }
    }
}

fn sizes(storage: &Storage, data_path: &str, rows: &[FileRow], cancel: &Cancel) -> Result<Vec<Result<u64>>> {
    let paths: Vec<&str> = rows.iter().map(|row| row.path.as_str()).collect();
    if paths.len() <= MOST_REQUESTS || !is_remote(data_path) {
        return storage.sizes(&paths, cancel);
    }
    let listed: HashMap<String, u64> =
        storage.list(data_path, cancel)?.into_iter().map(|file| (file.path, file.size)).collect();
    Ok(paths.iter().map(|&path| listed.get(path).map_or_else(|| storage.size(path), |&size| Ok(size))).collect())
}
