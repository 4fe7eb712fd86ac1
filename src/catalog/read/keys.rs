//! The encryption keys of a task's files. A task that travels does not carry them, so its worker reads them here.

use foldhash::HashMap;

use super::files::stored_file;
use crate::catalog::connect::{Catalog, id_list, union_all};
use crate::model::{Cancel, FileId, Key, Result, Table};

impl Catalog {
    /// The keys of those of these data files that the catalog still has, and of their delete files, by path.
    pub fn keys(&self, table: &Table, files: &[FileId], cancel: &Cancel) -> Result<HashMap<String, Key>> {
        let select = |catalog_table| {
            format!(
                "SELECT path, path_is_relative, file_size_bytes, footer_size, encryption_key
                 FROM {{lake}}.{catalog_table} WHERE table_id = $1 AND data_file_id IN $2"
            )
        };
        let sql = union_all(&[select("ducklake_data_file"), select("ducklake_delete_file")]);
        let parameters = [table.id.0.into(), id_list(files.iter().copied())];
        let stored = self.patiently(cancel, |_| self.query(&sql, &parameters, |row| stored_file(table, row)))?;
        Ok(stored.into_iter().filter_map(|file| Some((file.path, file.key?))).collect())
    }
}
