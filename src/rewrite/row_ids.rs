//! Row ids, which keep two versions of a row apart and let a late delete find its row in an output.

use roaring::RoaringTreemap;

use super::drafts::Drafts;
use super::layout::Options;
use super::reader::Reader;
use super::{Context, deletes};
use crate::model::{DataFile, Delete, Deletes, Error, FieldId, Result, Rewritten, SnapshotId, StoredFile, Task};

/// The rows of a file that a merge would keep.
pub struct KeptRows {
    pub ids: RoaringTreemap,
    /// Two deleted rows have one id. What the change feed says of those depends on their positions.
    pub ambiguous: bool,
}

pub fn without_ids(path: &str) -> Error {
    Error::file(path, "it has neither a row id column nor a row_id_start")
}

/// Visits the position and the id of each row.
fn for_each(reader: &Reader, rows: u64, start: Option<i64>, mut visit: impl FnMut(u64, i64)) -> Result<()> {
    if let Some(column) = reader.column_with_id(FieldId::ROW_ID) {
        let mut positions = 0..;
        return reader.integers(column, |id| visit(positions.next().unwrap_or_default(), id));
    }
    let start = start.ok_or_else(|| without_ids(&reader.stored.path))?;
    (0..rows).zip(start..).for_each(|(position, id)| visit(position, id));
    Ok(())
}

fn at(deletes: &[Delete], position: u64) -> Option<SnapshotId> {
    deletes.binary_search_by_key(&position, |delete| delete.position).ok().map(|found| deletes[found].snapshot)
}

impl Context {
    fn glance<'a>(&'a self, file: &'a StoredFile, rows: u64) -> Result<Reader<'a>> {
        Reader::glance(self, file)?.expect_rows(rows)
    }

    pub fn kept_rows(&self, file: &DataFile, drop_before: SnapshotId) -> Result<KeptRows> {
        let reader = self.glance(&file.stored, file.rows)?;
        let mut kept = KeptRows { ids: RoaringTreemap::new(), ambiguous: false };
        let counted = file.row_id_start.filter(|_| reader.column_with_id(FieldId::ROW_ID).is_none());
        let needed = counted.is_none() || file.deletes.any_before(drop_before);
        let deletes = if needed { deletes::read(self, file)? } else { Vec::new() };
        if let Some(start) = counted.map(|start| start as u64) {
            kept.ids.insert_range(start..start + file.rows);
            deletes
                .iter()
                .filter(|delete| delete.snapshot < drop_before)
                .for_each(|delete| _ = kept.ids.remove(start + delete.position));
            return Ok(kept);
        }
        let mut deleted = RoaringTreemap::new();
        for_each(&reader, file.rows, None, |position, id| match at(&deletes, position) {
            Some(snapshot) if snapshot < drop_before => {}
            Some(_) => kept.ambiguous |= !deleted.insert(id as u64),
            None => _ = kept.ids.insert(id as u64),
        })?;
        kept.ids |= deleted;
        Ok(kept)
    }

    /// Brings a merge up to date with its inputs' present deletes, by writing its outputs' delete files anew.
    pub fn catch_up(&self, task: &mut Task, rewritten: &mut Rewritten, present: Vec<Deletes>) -> Result<()> {
        // A row that was live when the merge was planned is the only live one with its id.
        let mut late = foldhash::HashMap::<i64, SnapshotId>::default();
        for (input, now) in task.inputs.iter().zip(&present).filter(|(input, now)| input.deletes != **now) {
            let mut new = deletes::read(self, &DataFile { deletes: now.clone(), ..input.clone() })?;
            let known = deletes::read(self, input)?;
            new.retain(|delete| at(&known, delete.position).is_none());
            let reader = self.glance(&input.stored, input.rows)?;
            for_each(&reader, input.rows, input.row_id_start, |position, id| {
                late.extend(at(&new, position).map(|snapshot| (id, snapshot)))
            })?;
        }
        let (drafts, options) = (Drafts::new(self, task, false), Options::of(&task.definition.table)?);
        let mut updated = rewritten.clone();
        for output in &mut updated.outputs {
            let (mut all, mut new) = (deletes::read(self, &DataFile::from(&*output))?, Vec::new());
            for_each(&self.glance(&output.stored, output.rows)?, output.rows, output.row_id_start, |position, id| {
                if late.contains_key(&id) && at(&all, position).is_none() {
                    new.extend(late.remove(&id).map(|snapshot| Delete { position, snapshot }));
                }
            })?;
            if !new.is_empty() {
                all.extend(new);
                all.sort_unstable();
                output.deletes = deletes::write(&drafts, options, &output.stored.path, &all)?;
            }
        }
        if !late.is_empty() {
            return Err(Error::Internal("a row that was deleted during the merge is not in its output".into()));
        }
        updated.files().try_for_each(|file| self.storage.sync(file))?;
        drafts.keep(updated.paths());
        self.storage.discard(rewritten.paths().filter(|old| !updated.paths().any(|new| new == *old)));
        task.inputs.iter_mut().zip(present).for_each(|(input, now)| input.deletes = now);
        *rewritten = updated;
        Ok(())
    }
}
