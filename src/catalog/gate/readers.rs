//! The files that some snapshot of some table reads.

use foldhash::HashSet;

use crate::catalog::Catalog;
use crate::model::{Cancel, FileId, Result};
use crate::storage::spelling::{FileSet, has_lake_name};

#[derive(Default)]
pub(super) struct FilesInUse {
    files: FileSet,
    /// Ids rise from commit to commit, so each update reads only the rows from this one on.
    next_id: FileId,
    /// The rows that a dry run takes to be gone.
    pub released: HashSet<FileId>,
}

impl FilesInUse {
    /// Adds the files that have been committed or imported since the last update.
    pub fn update(&mut self, catalog: &Catalog, cancel: &Cancel) -> Result<()> {
        let mut foreign = Vec::new();
        catalog.for_each_file_row(self.next_id, None, cancel, |row| {
            self.next_id = self.next_id.max(FileId(row.id.0.saturating_add(1)));
            if self.released.contains(&row.id) {
                return;
            }
            if has_lake_name(&row.path) && !row.is_imported {
                self.files.insert_by_name(&row.path);
            } else {
                foreign.push(row.path);
            }
        })?;
        // Storage is asked only now, so that no catalog transaction waits for it.
        for path in foreign {
            cancel.check()?;
            self.files.insert(&path);
        }
        Ok(())
    }

    pub fn contains(&self, path: &str) -> bool {
        self.files.contains(path)
    }
}
