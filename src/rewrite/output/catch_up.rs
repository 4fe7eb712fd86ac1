//! Carries the deletes that were committed while a task ran onto its outputs. A row is found again by its id.

use super::delete_file::{Dates, write_delete_file};
use crate::model::{
    DataFile, Delete, Deletes, Error, FileId, History, NewDeleteFile, Output, Result, Rewritten, SnapshotId, Task,
};
use crate::rewrite::columns::WriteSettings;
use crate::rewrite::input::{DeletedRows, Files, deletes, row_ids};
use crate::storage::Drafts;
use crate::storage::paths::{Role, folder_of};

/// The result with new delete files for the outputs that need them. `present` has each input's deletes as they are now.
pub fn catch_up(
    files: &Files,
    drafts: &Drafts,
    task: &Task,
    rewritten: &Rewritten,
    present: &[Deletes],
) -> Result<Rewritten> {
    let mut updated = rewritten.clone();
    // A row that was live when the task was planned is the only live one with its id.
    let mut late_by_id = DeletedRows::default();
    for (planned, deletes) in task.inputs.iter().zip(present) {
        if planned.deletes == *deletes {
            continue;
        }
        let now = DataFile { deletes: deletes.clone(), ..planned.clone() };
        if task.history.has_outputs() {
            let since = add_late_deletes(files, planned, &now, &mut late_by_id)?;
            updated.late_deletes.extend(since.map(|snapshot| (now.id, snapshot)));
        }
        updated.folded.retain(|(input, _)| *input != now.id);
        updated.folded.extend(fold_deletes(files, drafts, task, &now)?);
        updated.successor = add_expired_rows(files, drafts, task, &now)?;
    }
    let mut carried = 0;
    for output in &mut updated.outputs {
        let mut deleted = deletes::read(files, &DataFile::from(&*output))?;
        let late = find_in_output(files, output, &deleted, &late_by_id)?;
        if !late.is_empty() {
            carried += late.len() as u64;
            deleted.extend(late);
            output.deletes = Some(write_deletes_of(drafts, task, output, &deleted)?);
        }
    }
    if carried != late_by_id.count() {
        return Err(Error::Internal("the rows that were deleted meanwhile are not once each in the outputs".into()));
    }
    Ok(updated)
}

/// Writes the delete file of an output again. The task's inputs have their deletes, and leave out the dropped rows.
pub fn carry_deletes_again(files: &Files, drafts: &Drafts, task: &Task, output: &Output) -> Result<NewDeleteFile> {
    let mut by_id = DeletedRows::default();
    for input in task.inputs.iter().filter(|input| input.deletes.count() > 0 || input.deletes.emptied.is_some()) {
        let undeleted = DataFile { deletes: Deletes::leaving_out(input.deletes.left_out.clone()), ..input.clone() };
        add_late_deletes(files, &undeleted, input, &mut by_id)?;
    }
    let mut deleted = DeletedRows::default();
    deleted.extend(find_in_output(files, output, &DeletedRows::default(), &by_id)?);
    write_deletes_of(drafts, task, output, &deleted)
}

fn write_deletes_of(drafts: &Drafts, task: &Task, output: &Output, deleted: &DeletedRows) -> Result<NewDeleteFile> {
    let draft = drafts.create(&folder_of(task.table(), &output.partition), Role::Deletes)?;
    let settings = WriteSettings::of(task.table())?;
    write_delete_file(draft, settings, &output.stored.path, deleted, Dates::under(task.history))
}

/// One delete file with all deletes of an input, if the task's history asks for one.
pub fn fold_deletes(
    files: &Files,
    drafts: &Drafts,
    task: &Task,
    input: &DataFile,
) -> Result<Option<(FileId, NewDeleteFile)>> {
    if !task.history.folds(&input.deletes) {
        return Ok(None);
    }
    let deleted = deletes::read_listed(files, input)?;
    let draft = drafts.create(&folder_of(task.table(), &task.partition), Role::Deletes)?;
    let settings = WriteSettings::of(task.table())?;
    let mut folded = write_delete_file(draft, settings, &input.stored.path, &deleted, Dates::OfEachDelete)?;
    // The newest delete may repeat an earlier one, as racing writers can leave it.
    folded.last = input.deletes.last().unwrap_or_default().max(folded.last);
    Ok(Some((input.id, folded)))
}

/// The delete file that `History::RowsExpired` asks for. It cannot date its deletes, as the commit's snapshot is unknown.
pub fn add_expired_rows(
    files: &Files,
    drafts: &Drafts,
    task: &Task,
    input: &DataFile,
) -> Result<Option<NewDeleteFile>> {
    if task.history != History::RowsExpired {
        return Ok(None);
    }
    if input.deletes.emptied.is_some() {
        return Err(Error::Lake(format!("a DELETE has emptied '{}'", input.stored.path)));
    }
    let mut deleted = deletes::read_listed(files, input)?;
    deleted.extend(task.expired_rows.iter().map(|position| Delete { position, snapshot: SnapshotId::default() }));
    // DuckLake would count a row twice that is deleted both in the catalog and in a file.
    deleted.remove(&input.deletes.inlined.iter().map(|delete| delete.position).collect());
    if deleted.is_empty() {
        return Err(Error::Lake(format!("a DELETE has taken the old rows of '{}'", input.stored.path)));
    }
    let draft = drafts.create(&folder_of(task.table(), &task.partition), Role::Deletes)?;
    let settings = WriteSettings::of(task.table())?;
    write_delete_file(draft, settings, &input.stored.path, &deleted, Dates::OfTheFile).map(Some)
}

/// It gives the snapshot of the first of them.
fn add_late_deletes(
    files: &Files,
    planned: &DataFile,
    now: &DataFile,
    by_id: &mut DeletedRows,
) -> Result<Option<SnapshotId>> {
    let mut late = deletes::read(files, now)?;
    late.remove(deletes::read(files, planned)?.positions());
    row_ids::for_each_row_group(files, planned, |first_row, ids| {
        for delete in late.within(first_row..first_row + ids.len() as u64) {
            by_id.insert(Delete { position: ids[(delete.position - first_row) as usize] as u64, ..delete });
        }
    })?;
    Ok(late.first_snapshot())
}

/// The live rows of an output that have these ids, by position.
fn find_in_output(files: &Files, output: &Output, deleted: &DeletedRows, by_id: &DeletedRows) -> Result<Vec<Delete>> {
    let mut found = Vec::new();
    if by_id.is_empty() {
        return Ok(found);
    }
    row_ids::for_each_row_group(files, &DataFile::from(output), |first_row, ids| {
        let mut position_by_id = foldhash::HashMap::default();
        for (position, &id) in (first_row..).zip(ids) {
            if by_id.positions().contains(id as u64) && !deleted.positions().contains(position) {
                position_by_id.insert(id as u64, position);
            }
        }
        found.extend(by_id.moved(&position_by_id));
    })?;
    Ok(found)
}
