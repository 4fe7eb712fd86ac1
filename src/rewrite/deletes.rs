//! Reads the deletes of a data file from wherever they are, and writes delete files.

use roaring::RoaringTreemap;

use super::Context;
use super::drafts::Drafts;
use super::layout::{Layout, Options, SNAPSHOT_ID_NAME, internal_column};
use super::reader::Reader;
use crate::model::{ColumnType, DataFile, Delete, DeleteFile, Error, FieldId, NewDeleteFile, Result, SnapshotId};
use crate::parquet::Recoder;

const VECTOR_MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];
const ROW_GROUP_ROWS: usize = 1 << 20;

/// Each deleted row of a file, by position, with the first snapshot that no longer sees it.
pub fn read(
    context: &Context,
    &DataFile { stored: ref file, rows, ref deletes, .. }: &DataFile,
) -> Result<Vec<Delete>> {
    let mut all = deletes.inlined.clone();
    for delete_file in &deletes.files {
        read_file(context, delete_file, &mut all)?;
    }
    all.sort_unstable();
    all.dedup_by_key(|delete| delete.position);
    if all.last().is_some_and(|last| last.position >= rows) {
        return Err(Error::file(&file.path, "its deletes name a row that it does not have"));
    }
    if all.len() as u64 > deletes.count() || deletes.files.last().is_some_and(|last| last.end.is_some()) {
        return Err(Error::file(
            &file.path,
            "rows that were deleted from it have come back, which one delete file cannot record",
        ));
    }
    Ok(all)
}

/// The deleted rows of several files, by their position among all the rows.
pub fn by_origin<'a>(
    context: &Context,
    files: impl Iterator<Item = &'a DataFile>,
) -> Result<foldhash::HashMap<u64, SnapshotId>> {
    let (mut deleted, mut start) = (foldhash::HashMap::default(), 0);
    for file in files {
        deleted.extend(read(context, file)?.iter().map(|delete| (start + delete.position, delete.snapshot)));
        start += file.rows;
    }
    Ok(deleted)
}

fn read_file(context: &Context, file: &DeleteFile, all: &mut Vec<Delete>) -> Result<()> {
    let (first, at_begin) = (all.len(), |position| Delete { position, snapshot: file.begin });
    if file.is_vector {
        let bytes = context.storage.read(&file.stored, 0..file.stored.size)?;
        let positions = read_vector(&bytes).filter(|positions| positions.len() == file.count);
        all.extend(
            positions
                .ok_or_else(|| Error::file(&file.stored.path, "its deletion vector is damaged"))?
                .iter()
                .map(at_begin),
        );
        return Ok(());
    }
    // DuckLake takes the columns by position: the path, the position, and perhaps the snapshot.
    let reader = Reader::open(context, &file.stored)?.expect_rows(file.count)?;
    reader.integers(1, |position| all.push(at_begin(position as u64)))?;
    if reader.schema().num_columns() > 2 {
        let mut deletes = all[first..].iter_mut();
        reader.integers(2, |snapshot| {
            deletes.next().into_iter().for_each(|delete| delete.snapshot = file.begin.max(SnapshotId(snapshot)))
        })?;
    }
    Ok(())
}

/// A length, the magic number, a roaring bitmap, and a checksum of the last two.
fn read_vector(bytes: &[u8]) -> Option<RoaringTreemap> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (checked, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    (crc32fast::hash(checked) == u32::from_be_bytes(*rest.first_chunk()?)).then_some(())?;
    RoaringTreemap::deserialize_from(checked.strip_prefix(&VECTOR_MAGIC)?).ok()
}

/// `deletes` are by position. There is no file where there are none.
pub fn write(drafts: &Drafts, options: Options, data_path: &str, deletes: &[Delete]) -> Result<Option<NewDeleteFile>> {
    let snapshots = || deletes.iter().map(|delete| delete.snapshot);
    let Some((begin, last)) = snapshots().min().zip(snapshots().max()) else { return Ok(None) };
    let columns = [
        internal_column(FieldId::DELETED_FILE_PATH, "file_path", ColumnType::Varchar),
        internal_column(FieldId::DELETED_POSITION, "pos", ColumnType::BIGINT),
        internal_column(FieldId::SNAPSHOT_ID, SNAPSHOT_ID_NAME, ColumnType::BIGINT),
    ];
    let layout = Layout::new(&columns, None, options)?;
    let (mut writer, mut codecs) = (drafts.create(&layout, "-delete")?, options.codecs());
    for part in deletes.chunks(ROW_GROUP_ROWS) {
        let [mut paths, mut positions, mut snapshots] =
            [0, 1, 2].map(|column| Recoder::new(layout.targets[column].leaf));
        paths.push_constant(data_path.as_bytes(), part.len());
        positions.push_integers(part.iter().map(|delete| delete.position as i64));
        snapshots.push_integers(part.iter().map(|delete| delete.snapshot.0));
        writer.append(
            part.len() as u64,
            &[paths.finish(&mut codecs)?, positions.finish(&mut codecs)?, snapshots.finish(&mut codecs)?],
        )?;
    }
    Ok(Some(NewDeleteFile { stored: writer.finish()?.0, count: deletes.len() as u64, row_groups: None, begin, last }))
}
