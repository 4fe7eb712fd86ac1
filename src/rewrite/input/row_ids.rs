//! Row ids, which keep two versions of a row apart and let a late delete find its row in an output.

use roaring::RoaringTreemap;

use super::deletes;
use super::reader::{Files, Reader};
use crate::model::{DataFile, Error, FieldId, Result, SnapshotId};

/// The rows of a file that a merge would keep.
pub struct KeptRows {
    pub ids: RoaringTreemap,
    /// Two deleted rows have one id. What the change feed says of those depends on their positions.
    pub ambiguous: bool,
}

/// The id of the first row of a file that has no row id column.
pub fn first_id(file: &DataFile) -> Result<i64> {
    file.row_id_start.ok_or_else(|| Error::file(&file.stored.path, "it has neither a row id column nor a row_id_start"))
}

/// Gives `visit` the position of each row group's first row, and the ids of its rows.
pub fn for_each_row_group(files: &Files, file: &DataFile, visit: impl FnMut(u64, &[i64])) -> Result<()> {
    visit_ids(&Reader::open_footer(files, &file.stored)?.expect_rows(file.rows)?, file, visit)
}

fn visit_ids(reader: &Reader, file: &DataFile, mut visit: impl FnMut(u64, &[i64])) -> Result<()> {
    for (row_group, rows) in reader.row_groups().into_iter().enumerate() {
        let ids = match reader.internal_column(file, FieldId::ROW_ID) {
            Some(column) => reader.integers(row_group, column)?,
            None => {
                let first = first_id(file)?;
                rows.clone().map(|position| first + position as i64).collect()
            }
        };
        visit(rows.start, &ids);
    }
    Ok(())
}

/// The ids of the rows that a merge would keep of a file.
pub fn kept_rows(files: &Files, file: &DataFile, drop_before: SnapshotId) -> Result<KeptRows> {
    let reader = Reader::open_footer(files, &file.stored)?.expect_rows(file.rows)?;
    if reader.internal_column(file, FieldId::ROW_ID).is_none() {
        return kept_of_counted_ids(files, file, drop_before);
    }
    let mut deleted = deletes::read(files, file)?;
    let dropped = deleted.take_before(drop_before);
    let mut live_ids = RoaringTreemap::new();
    let mut deleted_ids = RoaringTreemap::new();
    let mut ambiguous = false;
    visit_ids(&reader, file, |first_row, ids| {
        for (position, &id) in (first_row..).zip(ids) {
            if deleted.positions().contains(position) {
                let is_new = deleted_ids.insert(id as u64);
                ambiguous |= !is_new;
            } else if !dropped.contains(position) {
                live_ids.insert(id as u64);
            }
        }
    })?;
    Ok(KeptRows { ids: live_ids | deleted_ids, ambiguous })
}

fn kept_of_counted_ids(files: &Files, file: &DataFile, drop_before: SnapshotId) -> Result<KeptRows> {
    let first = first_id(file)? as u64;
    let mut ids = RoaringTreemap::new();
    ids.insert_range(first..first + file.rows);
    if file.deletes.any_before(drop_before) {
        for position in deletes::read(files, file)?.take_before(drop_before) {
            ids.remove(first + position);
        }
    }
    Ok(KeptRows { ids, ambiguous: false })
}
