//! Writes delete files.

use super::writer::Writer;
use crate::model::{ColumnType, Delete, FieldId, History, NewDeleteFile, Result};
use crate::parquet::Decoded;
use crate::rewrite::columns::{FileLayout, SNAPSHOT_ID_NAME, WriteSettings, internal_column};
use crate::rewrite::input::DeletedRows;
use crate::storage::Draft;

const ROW_GROUP_ROWS: usize = 1 << 17;

/// Whether a delete file has a snapshot column.
#[derive(Clone, Copy, PartialEq)]
pub enum Dates {
    OfEachDelete,
    /// All its deletes count from the snapshot at which the file begins.
    OfTheFile,
}

impl Dates {
    /// For the delete file of an output.
    pub fn under(history: History) -> Self {
        if history.dates_rows() { Self::OfEachDelete } else { Self::OfTheFile }
    }
}

/// `deleted` is not empty.
pub fn write_delete_file(
    draft: Draft,
    settings: WriteSettings,
    data_path: &str,
    deleted: &DeletedRows,
    dates: Dates,
) -> Result<NewDeleteFile> {
    let mut columns = vec![
        internal_column(FieldId::DELETED_FILE_PATH, "file_path", ColumnType::Varchar),
        internal_column(FieldId::DELETED_POSITION, "pos", ColumnType::BIGINT),
    ];
    if dates == Dates::OfEachDelete {
        columns.push(internal_column(FieldId::SNAPSHOT_ID, SNAPSHOT_ID_NAME, ColumnType::BIGINT));
    }
    let layout = FileLayout::new(&columns, None, settings)?;
    let mut writer = Writer::new(&layout, draft)?;
    let mut codecs = settings.codecs();
    let mut deletes = deleted.iter().peekable();
    while deletes.peek().is_some() {
        let row_group: Vec<Delete> = deletes.by_ref().take(ROW_GROUP_ROWS).collect();
        let mut chunks = Vec::new();
        for target in &layout.targets {
            let mut column = Decoded::new(target.leaf);
            match target.field {
                FieldId::DELETED_FILE_PATH => column.push_constant(data_path.as_bytes(), row_group.len()),
                FieldId::DELETED_POSITION => column.push_integers(row_group.iter().map(|row| row.position as i64)),
                _ => column.push_integers(row_group.iter().map(|row| row.snapshot.0)),
            }
            chunks.push(column.encode(&mut codecs)?);
        }
        writer.append(row_group.len() as u64, &chunks)?;
    }
    let written = writer.finish()?;
    Ok(NewDeleteFile {
        stored: written.stored,
        count: deleted.count(),
        row_groups: written.row_groups,
        begin: deleted.first_snapshot().unwrap_or_default(),
        last: deleted.last_snapshot().unwrap_or_default(),
    })
}
