//! Decides which files may be removed. Only what passes here can be handed to storage.

use foldhash::HashSet;

use super::folders::Folders;
use super::outputs::{LostOutput, Outputs};
use super::owner::Ownership;
use super::readers::FilesInUse;
use crate::catalog::{Access, Catalog, Import};
use crate::model::{Cancel, FileId, Resolver, Result, TableId};
use crate::storage::spelling::{FileSet, below, is_relative};
use crate::storage::{DiscardedFiles, Storage};

/// A file that seems to be needed no longer.
#[derive(Clone, Copy, Debug)]
pub struct UnneededFile<'a> {
    pub path: &'a str,
    /// `None` for one that the catalog has never named.
    pub id: Option<FileId>,
    pub table: Option<TableId>,
    pub import: Option<Import>,
}

impl<'a> UnneededFile<'a> {
    pub fn unnamed(path: &'a str, table: Option<TableId>) -> Self {
        Self { path, id: None, table, import: None }
    }
}

/// Why a file stays.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    /// The lake did not write it.
    Foreign,
    /// It was handed over, but by a path that means another file in another working directory.
    RelativePath,
    /// A row of the catalog names it, perhaps by another path.
    InUse,
    /// An output that may have replaced it is lost. The text names that output.
    LastCopy(String),
    /// `no_cleanup`.
    Held,
}

/// A file that has passed the gate.
pub struct Removable<'a>(&'a str);

/// It exists only for a data path that the catalog owns.
pub struct Gate<'a> {
    catalog: &'a Catalog,
    resolver: &'a Resolver,
    cancel: &'a Cancel,
    ownership: Ownership,
    in_use: FilesInUse,
    outputs: Outputs,
}

impl<'a> Gate<'a> {
    /// With `Access::Write` it marks a data path that has no mark yet.
    pub fn open(catalog: &'a Catalog, resolver: &'a Resolver, access: Access, cancel: &'a Cancel) -> Result<Self> {
        let ownership = catalog.ownership(access == Access::Write, cancel)?;
        Ok(Self { catalog, resolver, cancel, ownership, in_use: FilesInUse::default(), outputs: Outputs::default() })
    }

    /// For a dry run: judges as if the rows of these files had left the catalog. Call it before `examine`.
    pub fn assume_released(&mut self, files: impl Iterator<Item = FileId>) {
        self.in_use.released.extend(files);
    }

    /// A verdict for each file, by the catalog as it is now. So remove them before the next batch is examined.
    pub fn examine<'f>(&mut self, files: &[UnneededFile<'f>]) -> Result<Vec<Result<Removable<'f>, Obstacle>>> {
        let Self { catalog, cancel, .. } = *self;
        if let Ownership::Likely(refusal) = &self.ownership
            && files.iter().any(|file| file.id.is_none())
        {
            return Err(refusal.clone());
        }
        let folders = Folders::read(catalog, cancel)?;
        let imports = catalog.imports_with_lake_names(cancel)?;
        let lost = self.lost_outputs(files, &folders)?;
        self.in_use.update(catalog, cancel)?;
        // A backup may have begun since the last batch.
        let stored = catalog.stored_policies(cancel)?;

        let verdict = |file: &UnneededFile<'f>| {
            let tables = tables_of(file, &folders);
            if self.in_use.contains(file.path) {
                return Err(Obstacle::InUse);
            }
            if !was_written_by_the_lake(file, &folders, &imports) {
                self.check_handed_over(file)?;
            }
            let mut owners = tables.iter().copied().map(Some).chain([None]);
            if self.resolver.arguments.no_cleanup == Some(true)
                || owners.any(|table| stored.hold_on(table.into()).is_some())
                || folders.is_in_held_schema(file.path, &stored)
            {
                return Err(Obstacle::Held);
            }
            let may_have_replaced_it = |output: &&LostOutput| {
                file.id.is_some_and(|id| id < output.id) && (tables.is_empty() || tables.contains(&output.table))
            };
            match lost.iter().find(may_have_replaced_it) {
                Some(output) => Err(Obstacle::LastCopy(output.cause.clone())),
                None => Ok(Removable(file.path)),
            }
        };
        Ok(files.iter().map(verdict).collect())
    }

    /// A file that is gone already is no error.
    pub fn remove<'f>(&self, files: impl IntoIterator<Item = &'f Removable<'f>>) -> Result<()> {
        let mut paths: Vec<&str> = files.into_iter().map(|file| file.0).collect();
        paths.sort_unstable();
        paths.dedup();
        self.catalog.remove_files(&paths, self.cancel)
    }

    pub fn remove_empty_partition_folders(&self, below: &str) {
        crate::storage::remove_empty_partition_folders(below);
    }

    fn check_handed_over(&self, file: &UnneededFile) -> Result<(), Obstacle> {
        let was_handed_over = file.import.is_some_and(|import| import.handed_over);
        if file.id.is_none() || (self.resolver.at(file.table.into()).keep_imported_files && !was_handed_over) {
            return Err(Obstacle::Foreign);
        }
        if is_relative(file.path) && below(&self.catalog.lake.data_path, file.path).is_none() {
            return Err(Obstacle::RelativePath);
        }
        Ok(())
    }

    fn lost_outputs(&mut self, files: &[UnneededFile], folders: &Folders) -> Result<Vec<LostOutput>> {
        let Some(first) = files.iter().filter_map(|file| file.id).min() else { return Ok(Vec::new()) };
        let of_each_file: Vec<Vec<TableId>> = files.iter().map(|file| tables_of(file, folders)).collect();
        let tables: HashSet<TableId> = of_each_file.iter().flatten().copied().collect();
        let tables = Vec::from_iter(tables);
        // A file in no table's folder may have been any table's.
        let tables = if of_each_file.iter().any(Vec::is_empty) { None } else { Some(tables.as_slice()) };
        self.outputs.lost(self.catalog, (first, tables), &self.in_use.released, self.cancel)
    }
}

fn tables_of(file: &UnneededFile, folders: &Folders) -> Vec<TableId> {
    folders.tables_at(file.path).iter().copied().chain(file.table).collect()
}

fn was_written_by_the_lake(file: &UnneededFile, folders: &Folders, imports: &FileSet) -> bool {
    let has_the_right_place = match file.id {
        Some(_) => folders.may_have_written_in_any_schema(file.path),
        None => folders.may_have_written(file.path),
    };
    has_the_right_place && file.import.is_none() && !imports.contains_name(file.path)
}

impl Catalog {
    /// Removes the files of failed tasks that storage has set aside. What stays is an orphan, which a clean-up finds.
    pub fn remove_discarded(&self, storage: &Storage) {
        let DiscardedFiles { created_here, from_elsewhere } = storage.take_discarded();
        // An interrupt must not leave them behind.
        let regardless = Cancel::default();
        let _ = self.remove_files(&Vec::from_iter(created_here.iter().map(String::as_str)), &regardless);
        if !from_elsewhere.is_empty() {
            let _ = self.remove_outputs_of_others(&from_elsewhere, &regardless);
        }
    }

    /// The result of a task is text. It may have been committed to the catalog that this one is a copy of.
    fn remove_outputs_of_others(&self, paths: &[String], cancel: &Cancel) -> Result<()> {
        let defaults = Resolver::default();
        let mut gate = Gate::open(self, &defaults, Access::Read, cancel)?;
        let files: Vec<_> = paths.iter().map(|path| UnneededFile::unnamed(path, None)).collect();
        let verdicts = gate.examine(&files)?;
        gate.remove(verdicts.iter().flatten())
    }
}
