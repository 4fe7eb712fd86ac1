//! Reads the deletes of a data file from wherever they are: delete files, deletion vectors and the catalog.

use std::collections::BTreeMap;

use roaring::RoaringTreemap;

use super::deleted_rows::DeletedRows;
use super::reader::{Files, Reader};
use crate::model::{DataFile, Delete, DeleteFile, Error, History, Result, SnapshotId, StoredFile};
use crate::parquet::{Leaf, puffin};

/// DuckLake takes a delete file's columns by position. The first is the data file's path.
const POSITION_COLUMN: usize = 1;
const SNAPSHOT_COLUMN: usize = 2;

/// See `by_origin`.
pub const BEFORE_ALL_SNAPSHOTS: SnapshotId = SnapshotId(-1);

type Sets = BTreeMap<SnapshotId, RoaringTreemap>;

/// All deleted rows of a file.
pub fn read(files: &Files, file: &DataFile) -> Result<DeletedRows> {
    let mut deleted = read_listed(files, file)?;
    if deleted.count() > file.deletes.count() {
        return Err(Error::file(&file.stored.path, "it has several delete files at once, which repair_lake mends"));
    }
    if let Some(snapshot) = file.deletes.emptied {
        deleted.delete_rest(file.rows, snapshot);
    }
    deleted.redate(&file.deletes.left_out, BEFORE_ALL_SNAPSHOTS);
    Ok(deleted)
}

/// The deleted rows that are listed one by one. A DELETE that empties a file lists none, and only ends the file.
pub fn read_listed(files: &Files, file: &DataFile) -> Result<DeletedRows> {
    let deletes = &file.deletes;
    let mut sets = Sets::new();
    for delete in &deletes.inlined {
        sets.entry(delete.snapshot).or_default().insert(delete.position);
    }
    for delete_file in &deletes.files {
        let highest = if delete_file.is_vector {
            read_vectors(files, delete_file, &mut sets)?
        } else {
            read_positions(files, delete_file, &mut sets)?
        };
        if highest.is_some_and(|position| position >= file.rows) {
            return Err(Error::file(&delete_file.stored.path, "it names a row that its data file does not have"));
        }
    }
    let deleted = DeletedRows::from_sets(sets);
    if deleted.positions().max().is_some_and(|position| position >= file.rows) {
        return Err(Error::file(&file.stored.path, "its deletes name a row that it does not have"));
    }
    let were_undone = deletes.emptied.is_none() && deletes.files.last().is_some_and(|last| last.end.is_some());
    if were_undone || (deleted.count() > deletes.count() && deletes.live_files() < 2) {
        let cause = "rows that were deleted from it have come back, which one delete file cannot record";
        return Err(Error::file(&file.stored.path, cause));
    }
    Ok(deleted)
}

/// The deleted rows of several files, by their origin: their position among the rows of all the files.
/// Those that a task with this history leaves out are dated `BEFORE_ALL_SNAPSHOTS`.
pub fn by_origin<'a>(
    files: &Files,
    history: History,
    data_files: impl Iterator<Item = &'a DataFile>,
) -> Result<DeletedRows> {
    let mut all = DeletedRows::default();
    let mut first_row = 0;
    for file in data_files {
        for delete in read(files, file)?.iter() {
            let snapshot =
                if delete.snapshot < history.drop_before(file) { BEFORE_ALL_SNAPSHOTS } else { delete.snapshot };
            all.insert(Delete { position: first_row + delete.position, snapshot });
        }
        first_row += file.rows;
    }
    Ok(all)
}

pub fn data_file_named_in(files: &Files, delete_file: &StoredFile) -> Result<Option<String>> {
    let reader = Reader::open(files, delete_file)?;
    let Some(column) = reader.schema().columns().first().cloned().filter(|_| reader.rows() > 0) else {
        return Ok(None);
    };
    let paths = reader.decode(0, 0, Leaf::of(&column))?;
    Ok(paths.all_values().next().map(|path| String::from_utf8_lossy(path).into()))
}

/// Adds the rows of a Parquet delete file, and gives the highest position.
fn read_positions(files: &Files, file: &DeleteFile, sets: &mut Sets) -> Result<Option<u64>> {
    let reader = Reader::open(files, &file.stored)?.expect_rows(file.count)?;
    let has_snapshots = reader.schema().num_columns() > SNAPSHOT_COLUMN;
    let mut highest = None;
    for row_group in 0..reader.metadata.num_row_groups() {
        let positions = reader.integers(row_group, POSITION_COLUMN)?;
        let snapshots = if has_snapshots { reader.integers(row_group, SNAPSHOT_COLUMN)? } else { Vec::new() };
        for (row, &position) in positions.iter().enumerate() {
            // No snapshot before the file's own sees any of its deletes.
            let snapshot = snapshots.get(row).map_or(file.begin, |&snapshot| file.begin.max(SnapshotId(snapshot)));
            sets.entry(snapshot).or_default().insert(position as u64);
            highest = highest.max(Some(position as u64));
        }
    }
    Ok(highest)
}

/// Adds the rows of a Puffin file, and gives the highest position. It has one vector, or one for each snapshot that
/// holds all rows deleted up to it.
fn read_vectors(files: &Files, file: &DeleteFile, sets: &mut Sets) -> Result<Option<u64>> {
    let bytes = files.storage.read(&file.stored, 0..file.stored.size)?;
    let mut all = RoaringTreemap::new();
    for vector in puffin::read(&bytes).map_err(|error| error.in_file(&file.stored.path))? {
        let snapshot = vector.snapshot.map_or(file.begin, |snapshot| file.begin.max(SnapshotId(snapshot)));
        all |= &vector.positions;
        *sets.entry(snapshot).or_default() |= vector.positions;
    }
    if all.len() != file.count {
        let cause = format!("its deletion vector has {} rows, and the catalog says {}", all.len(), file.count);
        return Err(Error::file(&file.stored.path, cause));
    }
    Ok(all.max())
}
