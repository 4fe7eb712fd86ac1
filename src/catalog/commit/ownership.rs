//! Which files and tables the catalog names. Nothing is removed on the word of a result alone.

use foldhash::{HashMap, HashSet};

use crate::catalog::{Catalog, id_list};
use crate::model::{Cancel, FileId, Result, TableId};
use crate::storage::paths::file_name;

/// The names of files, without their folders. A name of ours holds a UUID, so it means one file however the path to
/// it is spelled, and whichever table has imported it.
#[derive(Default)]
pub struct FileNames(HashSet<String>);

impl FileNames {
    pub fn contains(&self, path: &str) -> bool {
        self.0.contains(file_name(path))
    }
}

/// A data file's row, as far as it decides what a commit schedules for deletion.
pub struct ListedInput {
    pub table: TableId,
    pub mapping: Option<i64>,
    path: String,
    path_is_relative: bool,
}

impl ListedInput {
    pub fn path(&self, table_folder: &str) -> String {
        if self.path_is_relative { format!("{table_folder}{}", self.path) } else { self.path.clone() }
    }
}

impl Catalog {
    /// Those of these files that the catalog names: as a data file, as a delete file, or on its schedule, where a
    /// later merge leaves them.
    pub fn named_among<'a>(&self, paths: impl Iterator<Item = &'a str>, cancel: &Cancel) -> Result<FileNames> {
        let wanted: HashSet<_> = paths.map(file_name).collect();
        // Names begin with their time, so few other paths hold the start that these share.
        let start = wanted.iter().copied().reduce(shared_start).unwrap_or_default();
        let sql = "SELECT path FROM (SELECT path FROM {lake}.ducklake_data_file
                                     UNION ALL SELECT path FROM {lake}.ducklake_delete_file
                                     UNION ALL SELECT path FROM {lake}.ducklake_files_scheduled_for_deletion) AS files
                   WHERE strpos(path, $1) > 0";
        self.patiently(cancel, |_| {
            let mut named = HashSet::default();
            self.for_each(sql, &[start.into()], |row| {
                let name = file_name(row.get("path")?);
                if wanted.contains(name) {
                    named.insert(name.to_string());
                }
                Ok(())
            })?;
            Ok(FileNames(named))
        })
    }

    /// The rows of those of these data files that the catalog still has.
    pub fn listed_inputs(&self, files: &[FileId], cancel: &Cancel) -> Result<HashMap<FileId, ListedInput>> {
        let sql = "SELECT data_file_id, table_id, mapping_id, path, path_is_relative
                   FROM {lake}.ducklake_data_file WHERE data_file_id IN $1";
        self.patiently(cancel, |_| {
            let inputs = self.query(sql, &[id_list(files.iter().copied())], |row| {
                let path_is_relative = row.get::<Option<bool>>("path_is_relative")? != Some(false);
                let (table, mapping, path) = (row.get("table_id")?, row.get("mapping_id")?, row.get("path")?);
                Ok((row.get("data_file_id")?, ListedInput { table, mapping, path, path_is_relative }))
            })?;
            Ok(inputs.into_iter().collect())
        })
    }

    /// Of every table that the catalog knows, dropped ones included.
    pub fn table_uuids(&self, cancel: &Cancel) -> Result<HashMap<TableId, String>> {
        let sql =
            "SELECT table_id, table_uuid::VARCHAR AS uuid FROM {lake}.ducklake_table WHERE table_uuid IS NOT NULL";
        let uuids =
            self.patiently(cancel, |_| self.query(sql, &[], |row| Ok((row.get("table_id")?, row.get("uuid")?))))?;
        Ok(uuids.into_iter().collect())
    }
}

fn shared_start<'a>(one: &'a str, other: &'a str) -> &'a str {
    let shared = one.chars().zip(other.chars()).take_while(|(mine, theirs)| mine == theirs);
    &one[..shared.map(|(letter, _)| letter.len_utf8()).sum()]
}
