//! Commits a batch of rewritten groups of one table, as one snapshot.

use super::files::{id_list, inlined_deletes_table};
use super::removal::relative_to;
use super::{Catalog, Dialect};
use crate::host::Value;
use crate::model::{
    Cancel, Deletes, Error, FileId, Kind, Result, Rewritten, SchemaHistory, SnapshotId, Table, Task, Timestamp,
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

impl Catalog {
    /// Commits those of the changes whose inputs are as they were planned. All are of one table and one kind.
    /// After an error the batch may or may not be committed: `is_committed` tells.
    pub fn commit(&self, changes: &[Change], keep_imported: bool, cancel: &Cancel) -> Result<Vec<Verdict>> {
        let Some(first) = changes.first() else { return Ok(Vec::new()) };
        let (table, kind) = (&first.task.definition.table, first.task.kind);
        self.patiently(cancel, |attempt| {
            let base = self.latest_snapshot()?;
            // PostgreSQL and SQLite make other writers wait for our snapshot row, so it goes in before the long
            // part. In DuckDB the first to commit wins, so there the row goes in last, with the id that is then next.
            let late = self.lake.dialect == Dialect::DuckDb;
            let first_id = base.next_file_id + if late && attempt > 0 { HEADROOM } else { 0 };
            let next_id =
                first_id + 1 + changes.iter().map(|change| change.rewritten.files().count() as i64).sum::<i64>();
            let mut snapshot = base.successor(next_id);
            let objections = self.check(table, changes)?;
            let sound: Vec<_> =
                changes.iter().zip(&objections).filter(|pair| pair.1.is_none()).map(|pair| *pair.0).collect();
            if !sound.is_empty() {
                if !late {
                    self.insert_snapshot(snapshot)?;
                }
                let files = self.insert_files(table, &sound, first_id, snapshot.id)?;
                self.remove_inputs(table, kind, &sound, keep_imported)?;
                if late {
                    let observer = self.sibling()?;
                    let latest = observer.latest_snapshot()?;
                    if latest.id != base.id
                        && (latest.next_file_id > first_id || !observer.only_added_rows(table.id, base, latest)?)
                    {
                        return Err(Error::Database("a concurrent commit came first".into()));
                    }
                    snapshot = latest.successor(next_id);
                    self.insert_snapshot(snapshot)?;
                }
                self.stamp(table, kind, &sound, files, snapshot.id)?;
            }
            Ok(objections.into_iter().map(|objection| objection.unwrap_or(Verdict::Committed(snapshot.id))).collect())
        })
    }

    /// Whether any catalog row names one of these new files, or did so before a later merge scheduled it.
    pub fn is_committed(&self, table: &Table, rewritten: &Rewritten, cancel: &Cancel) -> Result<bool> {
        let Some(file) = rewritten.files().next() else { return Ok(false) };
        let ([in_table, _], [in_lake, _]) =
            (relative_to(&table.folder, &file.path), relative_to(&self.lake.data_path, &file.path));
        let sql = "SELECT 1 FROM {lake}.ducklake_data_file WHERE table_id = $1 AND path = $2
                   UNION ALL SELECT 1 FROM {lake}.ducklake_delete_file WHERE table_id = $1 AND path = $2
                   UNION ALL SELECT 1 FROM {lake}.ducklake_files_scheduled_for_deletion WHERE path = $3";
        let parameters = [table.id.0.into(), in_table, in_lake];
        self.patiently(cancel, |_| Ok(!self.query(sql, &parameters, |_| Ok(()))?.is_empty()))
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
        let today = match changes.iter().any(|change| change.task.kind == Kind::Major) {
            true => SchemaHistory::new(self.column_versions(table.id)?, SnapshotId(0)).at(SnapshotId(i64::MAX)),
            false => Vec::new(),
        };
        let objection = |&Change { task, .. }: &Change| {
            let present = || task.inputs.iter().map(|input| deletes.get(&input.id).unwrap_or(&none));
            if let Some(gone) = task.inputs.iter().find(|input| !live.contains(&input.id)) {
                let path = &gone.stored.path;
                return Some(Verdict::Conflict(format!("another commit compacted, deleted or dropped '{path}' first")));
            }
            if task.kind == Kind::Major && *task.columns != today {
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
    fn remove_inputs(&self, table: &Table, kind: Kind, changes: &[Change], keep_imported: bool) -> Result<()> {
        let inputs = || changes.iter().flat_map(|change| &change.task.inputs);
        let inlined = || inputs().filter(|input| !input.deletes.inlined.is_empty());
        let (mut replaced, mut scheduled) = (Vec::new(), Vec::new());
        match kind {
            Kind::Minor => {
                replaced.extend(inputs().flat_map(|input| &input.deletes.files));
                let ours = inputs().filter(|input| !keep_imported || input.mapping.is_none());
                scheduled.extend(ours.map(|input| (input.id, input.stored.path.as_str())));
                let ids = || inputs().map(|input| input.id);
                let range = [ids().min(), ids().max()].map(|id| Value::from(id.map(|id| id.0)));
                let parameters = [&[id_list(ids())], &range[..]].concat();
                for name in ["data_file", "file_column_stats", "file_variant_stats", "file_partition_value"] {
                    let rows = "data_file_id BETWEEN $2 AND $3 AND data_file_id IN $1";
                    self.execute(&format!("DELETE FROM {{lake}}.ducklake_{name} WHERE {rows}"), &parameters)?;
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
        self.schedule(scheduled.into_iter(), Timestamp::now())
    }

    /// Writes all that needs the snapshot's id.
    fn stamp(
        &self,
        table: &Table,
        kind: Kind,
        changes: &[Change],
        outputs: Vec<FileId>,
        snapshot: SnapshotId,
    ) -> Result<()> {
        let inputs: Vec<_> = changes.iter().flat_map(|change| &change.task.inputs).map(|input| input.id).collect();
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
