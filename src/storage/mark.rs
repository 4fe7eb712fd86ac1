//! The file in a data path that says which catalog owns it.

use super::files::Storage;
use super::listing::literal_in_pattern;
use super::paths::local;
use crate::model::{Error, Result, StoredFile};

const NAME: &str = "lake_compactor.owner";
/// It matches only `NAME`. As a pattern it is no error where the file is missing, and no cache answers it.
const PATTERN: &str = "lake_compactor.owne[r]";

impl Storage {
    /// `None` where the data path has no mark.
    pub fn read_mark(&self, data_path: &str) -> Result<Option<String>> {
        let sql = "SELECT coalesce(TRY(decode(content)), '') AS owner_text FROM system.main.read_blob($1)";
        let pattern = literal_in_pattern(data_path) + PATTERN;
        let mut texts = self.connect()?.query(sql, &[pattern.into()], |row| row.get::<String>("owner_text"))?;
        Ok(texts.pop().map(|text| text.trim().into()))
    }

    /// A reader sees the old mark or the new one, and never a part.
    pub fn write_mark(&self, data_path: &str, owner: &str) -> Result<()> {
        let mark = format!("{data_path}{NAME}");
        let draft = format!("{mark}.{}", uuid::Uuid::now_v7());
        let (Some(local_draft), Some(local_mark)) = (local(&draft), local(&mark)) else {
            return self.write_line(&mark, owner);
        };
        let written = self
            .write_line(&draft, owner)
            .and_then(|()| self.sync(&StoredFile { path: draft.clone(), ..StoredFile::default() }))
            .and_then(|()| std::fs::rename(local_draft, local_mark).map_err(|error| Error::file(&mark, error)));
        if written.is_err() {
            self.discard([draft.as_str()].into_iter());
        }
        written
    }

    fn write_line(&self, path: &str, line: &str) -> Result<()> {
        let mut file = self.create(path)?;
        file.write(format!("{line}\n").as_bytes())?;
        file.finish()
    }
}
