//! Whether a data path is this catalog's. A copy of a catalog names the same files as its original, and a relative
//! data path means another folder from every working directory. So a mark in the data path names its owner.

use foldhash::HashSet;

use super::folders::Folders;
use crate::catalog::{Catalog, Dialect, FileRow};
use crate::host::Row;
use crate::model::{Cancel, Error, FileId, Result, sql};
use crate::storage::Storage;
use crate::storage::paths::{file_name, is_table_file};
use crate::storage::spelling::{below, has_lake_name, is_relative, real_path};

/// How sure it is that the data path is this catalog's.
pub(super) enum Ownership {
    Sure,
    /// It has no mark, and all that it lacks is an output of a compaction. The error names that file.
    Likely(Error),
}

/// What `claim_lake` has done.
pub struct Takeover {
    pub owner: String,
    pub previous_owner: Option<String>,
}

/// How a data path compares with the files that the catalog says it wrote there.
struct Comparison {
    finds_any: bool,
    /// The live ones that are not there.
    missing: Vec<FileRow>,
    /// A file that may be another project's, if the data path has none of the catalog's.
    stranger: Option<String>,
}

impl Catalog {
    /// Marks a data path that has no mark yet, if it is this catalog's. Where that fails, a removal tries again.
    pub(in crate::catalog) fn try_to_mark_data_path(&self, cancel: &Cancel) {
        let _ = self.ownership(true, cancel);
    }

    /// Makes this catalog the owner of its data path, whichever was.
    pub fn claim_data_path(&self, cancel: &Cancel) -> Result<Takeover> {
        let storage = Storage::new(self.connection())?;
        let owner = self.identity(cancel)?;
        let previous_owner = storage.read_mark(&self.lake.data_path)?;
        if previous_owner.as_ref() != Some(&owner) {
            let Comparison { finds_any, missing, .. } = self.compare_with_data_path(&storage, cancel)?;
            if let (false, Some(file)) = (finds_any, missing.first()) {
                return Err(Error::Lake(format!(
                    "lake '{}' cannot claim {}: none of its files is there, such as '{}'; attach it from the right \
                     folder, or with the right DATA_PATH and OVERRIDE_DATA_PATH",
                    self.lake.name,
                    self.shown_data_path(),
                    file.path
                )));
            }
            storage.write_mark(&self.lake.data_path, &owner)?;
        }
        Ok(Takeover { owner, previous_owner })
    }

    /// It is an error if the data path is not this catalog's.
    pub(super) fn ownership(&self, may_mark: bool, cancel: &Cancel) -> Result<Ownership> {
        let storage = Storage::new(self.connection())?;
        let identity = self.identity(cancel)?;
        let by_mark = |owner: String| {
            if owner == identity {
                return Ok(Ownership::Sure);
            }
            Err(self.refusal(&format!("its mark says that it belongs to {owner}, and this catalog is {identity}")))
        };
        if let Some(owner) = storage.read_mark(&self.lake.data_path)? {
            return by_mark(owner);
        }
        let Comparison { finds_any, missing, stranger } = self.compare_with_data_path(&storage, cancel)?;
        // Another call may have marked it meanwhile, and then removed files.
        if let Some(owner) = storage.read_mark(&self.lake.data_path)? {
            return by_mark(owner);
        }
        if let Some(file) = missing.first() {
            let refusal =
                self.refusal(&format!("it lacks {} file(s) of the catalog, such as '{}'", missing.len(), file.path));
            let lacks_only_outputs = finds_any && missing.iter().all(|file| file.may_be_output);
            return if lacks_only_outputs { Ok(Ownership::Likely(refusal)) } else { Err(refusal) };
        }
        if let Some(path) = stranger {
            return Err(self.refusal(&format!("it holds none of the catalog's files, but others such as '{path}'")));
        }
        if may_mark {
            storage.write_mark(&self.lake.data_path, &identity)?;
        }
        Ok(Ownership::Sure)
    }

    fn compare_with_data_path(&self, storage: &Storage, cancel: &Cancel) -> Result<Comparison> {
        let data_path = &self.lake.data_path;
        let mut listed = storage.list(data_path, cancel)?;
        listed.retain(|file| is_table_file(&file.path));
        let names: HashSet<&str> = listed.iter().map(|file| file_name(&file.path)).collect();
        let is_own = |path: &str| has_lake_name(path) && below(data_path, path).is_some();

        let mut finds_any = false;
        self.for_each_named_path(cancel, |path| finds_any |= is_own(path) && names.contains(file_name(path)))?;
        let mut unlisted = Vec::new();
        self.for_each_file_row(FileId(0), None, cancel, |row| {
            if row.end.is_none() && !row.is_imported && is_own(&row.path) && !names.contains(file_name(&row.path)) {
                unlisted.push(row);
            }
        })?;
        // These may be newer than the listing, or lie behind a link.
        let paths: Vec<&str> = unlisted.iter().map(|row| row.path.as_str()).collect();
        let sizes = storage.sizes(&paths, cancel)?;
        finds_any |= sizes.iter().any(Result::is_ok);
        let missing = unlisted.into_iter().zip(sizes).filter(|(_, size)| size.is_err()).map(|(row, _)| row).collect();
        let (folders, imports) = (Folders::read(self, cancel)?, self.imports_with_lake_names(cancel)?);
        let looks_like_an_orphan = |path: &str| folders.may_have_written(path) && !imports.contains_name(path);
        let stranger = listed.iter().find(|file| !finds_any && looks_like_an_orphan(&file.path));
        Ok(Comparison { finds_any, missing, stranger: stranger.map(|file| file.path.clone()) })
    }

    /// What an ordinary copy of the catalog does not share. Marks hold this text, so it must never be reworded.
    fn identity(&self, cancel: &Cancel) -> Result<String> {
        let schema = sql::text(&self.lake.metadata_schema.to_lowercase());
        if self.lake.dialect == Dialect::Postgres {
            let sql =
                "SELECT current_database()::VARCHAR AS name, system_identifier FROM pg_catalog.pg_control_system()";
            let read = |row: Row| Ok((row.get::<String>("name")?, row.get::<i64>("system_identifier")?));
            let found = self.patiently(cancel, |_| self.query(sql, &[], read))?.pop();
            let (database, server) = found.ok_or_else(|| Error::Internal("PostgreSQL has no identifier".into()))?;
            let (schema, database) = (sql::text(&self.lake.metadata_schema), sql::text(&database));
            return Ok(format!("schema {schema} of database {database} on PostgreSQL system {server}"));
        }
        let file = self.lake.catalog_file();
        if file.is_empty() || file.starts_with(":memory:") {
            return Ok(format!("schema {schema} of a database in memory"));
        }
        let file = real_path(file).map_err(|error| {
            Error::Lake(format!(
                "the catalog of lake '{}' cannot be found from here ({error}); attach it by its full path",
                self.lake.name
            ))
        })?;
        Ok(format!("schema {schema} of the file {}", sql::text(&file)))
    }

    fn refusal(&self, cause: &str) -> Error {
        let (lake, data_path) = (&self.lake.name, self.shown_data_path());
        Error::Lake(format!(
            "no file is removed from {data_path}, since lake '{lake}' may not own it: {cause}. If the catalog was \
             moved or restored, and no other uses these files, take them over with CALL claim_lake({})",
            sql::text(lake)
        ))
    }

    fn shown_data_path(&self) -> String {
        let data_path = &self.lake.data_path;
        let note = if is_relative(data_path) { " (relative to the working directory)" } else { "" };
        format!("the data path '{data_path}'{note}")
    }
}
