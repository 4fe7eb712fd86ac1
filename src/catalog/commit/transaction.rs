//! Commits a batch of rewritten groups of one table, as one snapshot.

use super::snapshots::Snapshot;
use crate::catalog::read::files::{id_list, inlined_deletes_table};
use crate::catalog::read::tables::path_under;
use crate::catalog::{Catalog, Dialect};
use crate::model::{
    Cancel, DataFile, Deletes, Error, FileId, Kind, Result, Rewritten, SchemaHistory, SnapshotId, Table, Task,
    Timestamp,
};

/// On a retry, file ids are taken this far ahead, so that writers can commit meanwhile.
const HEADROOM: i64 = 4096;

#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub task: &'a Task,
    pub rewritten: &'a Rewritten,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Committed(SnapshotId),
    /// The inputs are live, and now have these deletes.
    DeletesChanged(Vec<Deletes>),
    Conflict(String),
}

/// Changes of one table and one kind.
pub struct Batch<'a> {
    pub changes: &'a [Change<'a>],
    pub keep_imported: bool,
    /// Sees the changes that are about to be committed, as late as can be. Its error ends the commit.
    pub last_look: &'a dyn Fn(&[Change]) -> Result<()>,
}

impl<'a> Batch<'a> {
    pub(in crate::catalog) fn inputs(&self) -> impl Iterator<Item = &'a DataFile> {
        self.changes.iter().flat_map(|change| &change.task.inputs)
    }

    /// The inputs that may be removed from storage once no snapshot needs them.
    pub(in crate::catalog) fn disposable(&self) -> impl Iterator<Item = &'a DataFile> {
        self.inputs().filter(|input| !self.keep_imported || input.mapping.is_none())
    }
}

pub struct Commit {
    /// One for each change.
    pub verdicts: Result<Vec<Verdict>>,
    /// The snapshot of the last COMMIT that was sent. Without one, an error means that nothing was committed.
    pub sent: Option<SnapshotId>,
}

impl Catalog {
    /// Commits those of the changes whose inputs are as they were planned.
    pub fn commit(&self, batch: &Batch, cancel: &Cancel) -> Commit {
        let mut sent = None;
        let verdicts = self.patiently(cancel, |attempt| {
            let Some(first) = batch.changes.first() else { return Ok(Vec::new()) };
            let base = self.latest_snapshot()?;
            let objections = self.check(&first.task.definition.table, batch.changes)?;
            let sound: Vec<_> =
                batch.changes.iter().zip(&objections).filter(|pair| pair.1.is_none()).map(|pair| *pair.0).collect();
            if sound.is_empty() {
                return Ok(objections.into_iter().flatten().collect());
            }
            let snapshot = *sent.insert(self.record(&Batch { changes: &sound, ..*batch }, base, attempt)?);
            Ok(objections.into_iter().map(|objection| objection.unwrap_or(Verdict::Committed(snapshot))).collect())
        });
        Commit { verdicts, sent }
    }

    /// Writes the rows of a snapshot after `base`, for changes that have been checked.
    fn record(&self, batch: &Batch, base: Snapshot, attempt: u32) -> Result<SnapshotId> {
        let Batch { changes, last_look, .. } = *batch;
        let (table, kind) = (&changes[0].task.definition.table, changes[0].task.kind());
        let overtaken = || Err(Error::busy(crate::model::Contention::IdTaken, "a concurrent commit came first"));
        // PostgreSQL and SQLite make other writers wait for our snapshot row, so it goes in before the long
        // part. In DuckDB the first to commit wins, so there the row goes in last, with the id that is then next.
        let late = self.lake.dialect == Dialect::DuckDb;
        let first_id = base.next_file_id + if late && attempt > 0 { HEADROOM } else { 0 };
        let next_id = first_id + 1 + changes.iter().map(|change| change.rewritten.files().count() as i64).sum::<i64>();
        let mut snapshot = base.successor(next_id, Timestamp::now());
        self.note_replaced(table, batch)?;
        if !late {
            self.insert_snapshot(snapshot)?;
        }
        // Our id is also free if others have taken it since we read `base`, and have already expired it.
        if self.lake.dialect == Dialect::Postgres && self.sibling()?.latest_snapshot()?.id != base.id {
            return overtaken();
        }
        let files = self.insert_files(table, changes, first_id, snapshot.id)?;
        self.remove_inputs(table, kind, batch, snapshot.time)?;
        last_look(changes)?;
        if late {
            let observer = self.sibling()?;
            let latest = observer.latest_snapshot()?;
            if latest.id != base.id
                && (latest.next_file_id > first_id || !observer.only_added_rows(table.id, base, latest)?)
            {
                return overtaken();
            }
            snapshot = latest.successor(next_id, snapshot.time);
            self.insert_snapshot(snapshot)?;
        }
        self.stamp(table, kind, batch, files, snapshot.id).map(|()| snapshot.id)
    }

    /// The paths of a table's files, and of all that are scheduled for deletion, as a later merge leaves them.
    pub fn known_paths(&self, table: &Table, cancel: &Cancel) -> Result<foldhash::HashSet<String>> {
        let own = "SELECT path, path_is_relative FROM {lake}.ducklake_data_file WHERE table_id = $1
                   UNION ALL SELECT path, path_is_relative FROM {lake}.ducklake_delete_file WHERE table_id = $1";
        let scheduled = "SELECT path, path_is_relative FROM {lake}.ducklake_files_scheduled_for_deletion";
        self.patiently(cancel, |_| {
            let own = self.query(own, &[table.id.0.into()], |mut row| path_under(&table.folder, &mut row))?;
            let scheduled = self.query(scheduled, &[], |mut row| path_under(&self.lake.data_path, &mut row))?;
            Ok(own.into_iter().chain(scheduled).collect())
        })
    }

    /// Compares each input with its present state. The change log will not do, since expiry removes it.
    fn check(&self, table: &Table, changes: &[Change]) -> Result<Vec<Option<Verdict>>> {
        let ids = || changes.iter().flat_map(|change| &change.task.inputs).map(|input| input.id);
        let (first, last) = (ids().min().unwrap_or_default(), ids().max().unwrap_or_default());
        let sql = "SELECT data_file_id FROM {lake}.ducklake_data_file
                   WHERE table_id = $1 AND end_snapshot IS NULL AND data_file_id BETWEEN $2 AND $3";
        let live = self.query(sql, &[table.id.0.into(), first.0.into(), last.0.into()], |mut row| row.next())?;
        let mut live: foldhash::HashSet<FileId> = live.into_iter().collect();
        let (deletes, none) = (self.deletes(table, Some((first, last)))?, Deletes::default());
        let today = match changes.iter().any(|change| change.task.kind() == Kind::Major) {
            true => SchemaHistory::new(self.column_versions(table.id)?, SnapshotId(0)).at(SnapshotId(i64::MAX)),
            false => Vec::new(),
        };
        let objection = |&Change { task, .. }: &Change| {
            let present = || task.inputs.iter().map(|input| deletes.get(&input.id).unwrap_or(&none));
            if let Some(gone) = task.inputs.iter().find(|input| !live.contains(&input.id)) {
                let path = &gone.stored.path;
                return Some(Verdict::Conflict(format!("another commit compacted, deleted or dropped '{path}' first")));
            }
            if task.kind() == Kind::Major && *task.columns != today {
                return Some(Verdict::Conflict("the table's columns were altered during the rewrite".into()));
            }
            if !present().eq(task.inputs.iter().map(|input| &input.deletes)) {
                return Some(Verdict::DeletesChanged(present().cloned().collect()));
            }
            // So that a task which is in the batch twice is committed once.
            task.inputs.iter().for_each(|input| _ = live.remove(&input.id));
            None
        };
        Ok(changes.iter().map(objection).collect())
    }

    /// A merge's inputs leave the catalog. A major compaction's stay for history, less the deletes that it folded.
    fn remove_inputs(&self, table: &Table, kind: Kind, batch: &Batch, time: Timestamp) -> Result<()> {
        let inputs = || batch.inputs();
        let inlined = || inputs().filter(|input| !input.deletes.inlined.is_empty());
        let (mut replaced, mut scheduled) = (Vec::new(), Vec::new());
        match kind {
            Kind::Minor => {
                replaced.extend(inputs().flat_map(|input| &input.deletes.files));
                scheduled.extend(batch.disposable().map(|input| (input.id, input.stored.path.as_str())));
                let ids = || inputs().map(|input| input.id);
                let [first, last] = [ids().min(), ids().max()].map(|id| id.unwrap_or_default().0);
                let listed = if ids().count() as i64 > last - first { "" } else { "AND data_file_id IN $3" };
                let parameters = [first.into(), last.into(), id_list(ids())];
                for name in ["data_file", "file_column_stats", "file_variant_stats", "file_partition_value"] {
                    let sql =
                        format!("DELETE FROM {{lake}}.ducklake_{name} WHERE data_file_id BETWEEN $1 AND $2 {listed}");
                    self.execute(&sql, &parameters)?;
                }
                if inputs().any(|input| input.mapping.is_some()) {
                    let in_use = self.imported_paths()?;
                    scheduled.retain(|(_, path)| !in_use.contains(*path));
                }
            }
            Kind::Major => replaced.extend(inlined().flat_map(|input| &input.deletes.files)),
        }
        if !replaced.is_empty() {
            let sql = "DELETE FROM {lake}.ducklake_delete_file WHERE delete_file_id IN $1";
            self.execute(sql, &[id_list(replaced.iter().map(|file| file.id))])?;
        }
        if inlined().next().is_some() {
            let sql = format!("DELETE FROM {{lake}}.{} WHERE file_id IN $1", inlined_deletes_table(table.id));
            self.execute(&sql, &[id_list(inlined().map(|input| input.id))])?;
        }
        scheduled.extend(replaced.iter().map(|file| (file.id, file.stored.path.as_str())));
        self.schedule(scheduled.into_iter(), time)
    }

    /// Writes all that needs the snapshot's id.
    fn stamp(
        &self,
        table: &Table,
        kind: Kind,
        batch: &Batch,
        outputs: Vec<FileId>,
        snapshot: SnapshotId,
    ) -> Result<()> {
        let inputs: Vec<_> = batch.inputs().map(|input| input.id).collect();
        let (token, verb) =
            if kind == Kind::Minor { ("merge_adjacent", "Merge") } else { ("rewrite_delete", "Rewrite") };
        let message = format!("{verb} {} files of {table} into {}", inputs.len(), outputs.len());
        if kind == Kind::Major {
            let parameters = [snapshot.0.into(), id_list(inputs), id_list(outputs)];
            for sql in [
                "UPDATE {lake}.ducklake_data_file SET end_snapshot = $1 WHERE data_file_id IN $2",
                "UPDATE {lake}.ducklake_delete_file SET end_snapshot = $1 WHERE data_file_id IN $2 AND end_snapshot IS NULL",
                "UPDATE {lake}.ducklake_data_file SET begin_snapshot = $1 WHERE data_file_id IN $3",
            ] {
                self.execute(sql, &parameters)?;
            }
        }
        // DuckLake checks an open inlined DELETE against a flush, but not against a compaction.
        self.describe_snapshot(snapshot, &format!("{token}:{0},inline_flush:{0}", table.id), &message)
    }
}
