//! Tells whether the catalog or storage is at fault where the two disagree about a file.

use std::cell::OnceCell;

use foldhash::HashMap;

use crate::catalog::{CatalogFile, ColumnEvidence};
use crate::compact::Compactor;
use crate::model::{DataFile, Definition, Error, FileFault, FileId, Result};
use crate::storage::paths::file_name;
use crate::upkeep::check;

/// What storage holds in a file's place.
pub(super) enum Finding {
    /// The file as it is listed. Storage has come back, or another call has mended it.
    Sound,
    /// The file itself, with these true sizes and counts.
    Miscounted(CatalogFile),
    /// A file that has the right rows by their statistics, though perhaps in another order, and no deletes.
    Alike(CatalogFile),
    /// A sound file that may be another one.
    Other,
    /// The file with its footer, and with damage before that.
    Damaged,
    /// Nothing, or bytes without a sound footer.
    Lost,
}

/// For the files of one table.
pub(super) struct Examiner<'a> {
    compactor: &'a Compactor,
    definition: &'a Definition,
    evidence: OnceCell<Result<HashMap<FileId, Vec<ColumnEvidence>>>>,
}

impl<'a> Examiner<'a> {
    pub fn new(compactor: &'a Compactor, definition: &'a Definition) -> Self {
        Self { compactor, definition, evidence: OnceCell::new() }
    }

    /// A delete file comes with its `data_file`. `live` is the data file as the table lists it, unless it has ended.
    /// It fails where storage does not answer.
    pub fn examine(
        &self,
        file: &CatalogFile,
        data_file: Option<&CatalogFile>,
        live: Option<&DataFile>,
    ) -> Result<Finding> {
        let Compactor { catalog, rewriter, .. } = self.compactor;
        let found = match rewriter.measure(&file.stored, file.is_vector) {
            Ok((stored, rows)) => CatalogFile { stored, rows, ..file.clone() },
            Err(error) if error.is_damage() => return Ok(Finding::Lost),
            Err(_) if rewriter.storage().has_lost(&file.stored.path, &catalog.lake.data_path, rewriter.cancel())? => {
                return Ok(Finding::Lost);
            }
            Err(error) => {
                return Err(Error::Lake(format!(
                    "storage does not answer, so nothing was changed: {error}; an empty folder is taken for a disk \
                     that is not mounted, until you put a file there"
                )));
            }
        };
        let Some(data_file) = data_file else { return self.examine_data_file(file, found, live) };
        if is_as_listed(file, &found) {
            let checked = if file.is_vector { Ok(()) } else { rewriter.check_checksums(&file.stored) };
            return match checked.and_then(|()| self.read_deletes(file, live)) {
                Err(Error::File { fault: FileFault::Other, .. }) => Ok(Finding::Damaged),
                read => read.map(|()| Finding::Sound),
            };
        }
        let names_its_data_file = || {
            let named = if file.is_vector { None } else { rewriter.data_file_named_in(&found.stored)? };
            Ok::<_, Error>(named.is_some_and(|path| file_name(&path) == file_name(&data_file.stored.path)))
        };
        let is_itself = found.stored.size == file.stored.size || (found.rows == file.rows && names_its_data_file()?);
        Ok(if is_itself { Finding::Miscounted(found) } else { Finding::Other })
    }

    /// A damaged footer can claim another count of rows, so the file is read in full before it is believed.
    fn examine_data_file(&self, file: &CatalogFile, found: CatalogFile, live: Option<&DataFile>) -> Result<Finding> {
        let CatalogFile { id, stored, rows, mapping, .. } = found.clone();
        let alone = DataFile { id, stored, rows, mapping, ..DataFile::default() };
        let statistics = match self.compactor.rewriter.inspect(self.definition, &alone, true) {
            Err(error) if !error.is_damage() => return Err(error),
            Err(_) => return Ok(if is_as_listed(file, &found) { Finding::Damaged } else { Finding::Lost }),
            Ok(_) if is_as_listed(file, &found) => return self.read_deletes(file, live).map(|()| Finding::Sound),
            Ok(inspection) => inspection.statistics,
        };
        if found.stored.size == file.stored.size {
            return Ok(Finding::Miscounted(found));
        }
        let columns = self.evidence_of(id)?;
        let counted = |column: &ColumnEvidence| Some(column.files.first()?.values? + column.files.first()?.nulls?);
        let has_its_rows = rows == file.rows || columns.first().and_then(counted) == Some(rows);
        let connection = self.compactor.catalog.connection();
        if !has_its_rows || !check::bounds_hold(connection, self.definition, columns, &alone, statistics)? {
            return Ok(Finding::Other);
        }
        let has_deletes = live.is_none_or(|live| !live.deletes.is_empty());
        Ok(match (has_its_footer(file, &found), has_deletes) {
            (true, _) => Finding::Miscounted(found),
            (false, false) => Finding::Alike(found),
            (false, true) => Finding::Other,
        })
    }

    /// This opens a data file and all its delete files. A fault in another than `file` is a problem of its own.
    fn read_deletes(&self, file: &CatalogFile, live: Option<&DataFile>) -> Result<()> {
        let Some(live) = live else { return Ok(()) };
        match self.compactor.rewriter.inspect(self.definition, live, false) {
            Err(Error::File { path, .. }) if path != file.stored.path => Ok(()),
            inspected => inspected.map(drop),
        }
    }

    /// What the catalog says of each column in this file alone.
    pub fn evidence_of(&self, file: FileId) -> Result<&[ColumnEvidence]> {
        let by_file = self.evidence.get_or_init(|| {
            let mut by_file = HashMap::<FileId, Vec<ColumnEvidence>>::default();
            for mut column in
                self.compactor.catalog.column_evidence(self.definition.table.id, self.compactor.cancel())?
            {
                for file in std::mem::take(&mut column.files) {
                    by_file.entry(file.file).or_default().push(ColumnEvidence { files: vec![file], ..column.clone() });
                }
            }
            Ok(by_file)
        });
        Ok(by_file.as_ref().map_err(Error::clone)?.get(&file).map_or(&[], Vec::as_slice))
    }
}

fn has_its_footer(listed: &CatalogFile, found: &CatalogFile) -> bool {
    listed.stored.footer_size == 0 || listed.stored.footer_size == found.stored.footer_size
}

fn is_as_listed(listed: &CatalogFile, found: &CatalogFile) -> bool {
    listed.stored.size == found.stored.size && listed.rows == found.rows && has_its_footer(listed, found)
}
