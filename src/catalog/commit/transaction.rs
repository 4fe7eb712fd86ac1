//! Commits a batch of rewritten groups, of any number of tables, as one snapshot.

use std::collections::{BTreeMap, BTreeSet};

use super::batch::{Batch, Change, Commit, Verdict};
use super::inputs::{end_retained_inputs, end_succeeded_deletes};
use super::outputs::NewFiles;
use super::snapshots::{Snapshot, description};
use crate::catalog::{Catalog, Dialect, Statement, id_list};
use crate::model::{Cancel, Contention, Error, FileId, Result, SnapshotId, TableId, Timestamp};

/// File ids are taken this far ahead, so that writers can commit new files while ours are uncommitted.
const HEADROOM: i64 = 4096;
/// After so many lost attempts, a commit makes writers wait for it.
const YIELDING_ATTEMPTS: u32 = 2;

/// When a commit inserts its snapshot row.
#[derive(Clone, Copy, PartialEq)]
enum SnapshotRow {
    /// Before any other row. In PostgreSQL and SQLite every writer then waits for us, and none can overtake us.
    First,
    /// After the bulk of the rows and the last look at storage, and before the rows that writers also change.
    AfterLastLook,
    /// After every other row. In DuckDB nobody waits for the row and the first to commit wins, so a long commit that
    /// chose its id early would lose to a busy writer for ever.
    Last,
}

/// How one attempt gets past writers.
#[derive(Clone, Copy)]
struct CommitStrategy {
    snapshot_row: SnapshotRow,
    /// Whether writers wait from the attempt's first write on. The last look at storage then comes before that.
    holds_writers: bool,
    headroom: i64,
}

impl CommitStrategy {
    fn of(dialect: Dialect, attempt: u32) -> Self {
        let insists = attempt >= YIELDING_ATTEMPTS;
        match dialect {
            Dialect::DuckDb => {
                let headroom = if attempt > 0 { HEADROOM } else { 0 };
                Self { snapshot_row: SnapshotRow::Last, holds_writers: insists, headroom }
            }
            Dialect::Postgres if !insists => {
                Self { snapshot_row: SnapshotRow::AfterLastLook, holds_writers: false, headroom: HEADROOM }
            }
            Dialect::Postgres | Dialect::Sqlite => {
                Self { snapshot_row: SnapshotRow::First, holds_writers: true, headroom: 0 }
            }
        }
    }
}

impl Catalog {
    /// Commits those of the changes whose inputs are as they were planned.
    pub fn commit(&self, batch: &Batch, cancel: &Cancel) -> Commit {
        let mut sent = None;
        let verdicts = self.patiently(cancel, |attempt| {
            self.check_pause(batch)?;
            self.shut_out_readers()?;
            let strategy = CommitStrategy::of(self.lake.dialect, attempt);
            if strategy.holds_writers {
                (batch.last_look)(batch.changes)?;
            }
            if self.lake.dialect == Dialect::Postgres {
                // Each statement must see what writers have committed since the one before it.
                self.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED", &[])?;
            }
            self.check_version_unchanged()?;
            let base = self.latest_snapshot()?;
            let objections = self.objections(batch.changes)?;
            let sound = sound_changes(batch, &objections);
            let mut unopposed = Verdict::Postponed;
            if !sound.is_empty() {
                let snapshot = self.record(&Batch { changes: &sound, ..*batch }, base, strategy)?;
                self.check_pause(batch)?;
                sent = Some(snapshot);
                unopposed = Verdict::Committed(snapshot);
            }
            Ok(objections.into_iter().map(|objection| objection.unwrap_or(unopposed.clone())).collect())
        });
        match verdicts {
            Err(Error::Deferred(_)) => Commit { verdicts: Ok(vec![Verdict::Postponed; batch.changes.len()]), sent },
            verdicts => Commit { verdicts, sent },
        }
    }

    /// Takes a snapshot, and runs `change` in its transaction. It is for a few rows only: on a DuckDB catalog a long
    /// one would lose to busy writers. So many file ids below the snapshot's `next_file_id` are free for it.
    pub(in crate::catalog) fn commit_small<T>(
        &self,
        changes_made: &str,
        message: &str,
        file_ids: usize,
        cancel: &Cancel,
        mut change: impl FnMut(Snapshot) -> Result<T>,
    ) -> Result<T> {
        self.patiently(cancel, |_| {
            self.shut_out_readers()?;
            self.check_version_unchanged()?;
            let latest = self.latest_snapshot()?;
            let snapshot = latest.successor(latest.next_file_id + file_ids as i64 + 1, Timestamp::now());
            self.take_snapshot_id(snapshot)?;
            self.describe_snapshot(snapshot.id, changes_made, message)?;
            change(snapshot)
        })
    }

    /// Has a commit to SQLite fail as busy while any other transaction is open, and keeps new ones waiting.
    ///
    /// DuckDB scans an SQLite table outside its transaction. Under WAL, which lets us commit beside an open one, that
    /// would see our inputs gone and not see our outputs: queries would miss rows, and a DELETE would skip them.
    fn shut_out_readers(&self) -> Result<()> {
        if self.lake.dialect != Dialect::Sqlite {
            return Ok(());
        }
        self.query_sqlite("PRAGMA locking_mode = EXCLUSIVE", |_| Ok(())).map(drop)
    }

    fn check_pause(&self, batch: &Batch) -> Result<()> {
        match batch.pause {
            Some(pause) if self.is_over(pause)? => Err(Error::Deferred("the writers' pause is over".into())),
            _ => Ok(()),
        }
    }

    /// Writes the rows of a snapshot, for changes whose inputs were found unchanged after `base` was read.
    fn record(&self, batch: &Batch, base: Snapshot, strategy: CommitStrategy) -> Result<SnapshotId> {
        let first_id = FileId(base.next_file_id + strategy.headroom);
        let expected_id = SnapshotId(base.id.0 + 1);
        let files = NewFiles::of(batch.changes, first_id, expected_id);
        // `next_file_id` advances even without new files, as DuckLake's cache of statistics is keyed on it.
        let mut snapshot = base.successor(files.next_id.0 + 1, Timestamp::now());
        let journal = (batch.journal)(batch.changes)?;

        if strategy.snapshot_row == SnapshotRow::First {
            self.take_snapshot_id(snapshot)?;
        } else if strategy.holds_writers {
            self.hold_totals(batch)?;
        }
        self.insert_new_files(&files)?;
        self.remove_descriptions(batch)?;
        if !strategy.holds_writers {
            (batch.last_look)(batch.changes)?;
        }
        self.note_replaced(batch)?;
        self.write_journal(&journal, first_id)?;
        if strategy.snapshot_row == SnapshotRow::AfterLastLook {
            snapshot = self.step_past_writers(batch, base, first_id, snapshot)?;
            self.take_snapshot_id(snapshot)?;
        }
        self.remove_inputs(batch, snapshot.time)?;
        let mut statements = end_retained_inputs(batch, snapshot.id);
        statements.extend(end_succeeded_deletes(batch, snapshot.id));
        statements.extend(self.update_totals(batch));
        if strategy.snapshot_row == SnapshotRow::Last {
            self.execute_all(&std::mem::take(&mut statements))?;
            // Our own transaction does not see what has been committed since it began.
            snapshot = self.sibling()?.step_past_writers(batch, base, first_id, snapshot)?;
            self.take_snapshot_id(snapshot)?;
        }
        if snapshot.id != expected_id {
            statements.extend(move_to_snapshot(batch, &files, expected_id, snapshot.id));
        }
        statements.push(description(snapshot.id, &changes_made(batch), &commit_message(batch)));
        self.execute_all(&statements)?;
        Ok(snapshot.id)
    }

    /// Gives `ours` the id that is next by now. That is safe if the snapshots since `base` have left our inputs
    /// alone, and have not reached our file ids.
    fn step_past_writers(&self, batch: &Batch, base: Snapshot, first_id: FileId, ours: Snapshot) -> Result<Snapshot> {
        let latest = self.latest_snapshot()?;
        if latest.id == base.id {
            return Ok(ours);
        }
        if latest.next_file_id > first_id.0 || !self.only_added_rows(&batch.tables(), base, latest)? {
            return Err(overtaken());
        }
        Ok(latest.successor(ours.next_file_id, ours.time))
    }

    fn take_snapshot_id(&self, snapshot: Snapshot) -> Result<()> {
        self.insert_snapshot(snapshot)?;
        // The id is also free if others have just taken it, have gone on, and have already expired it.
        if self.lake.dialect == Dialect::Postgres && self.latest_snapshot()?.id != snapshot.id {
            return Err(overtaken());
        }
        Ok(())
    }
}

fn overtaken() -> Error {
    Error::busy(Contention::IdTaken, "a concurrent commit came first")
}

/// The changes to commit now.
fn sound_changes<'a>(batch: &Batch<'a>, objections: &[Option<Verdict>]) -> Vec<Change<'a>> {
    let some_lack_deletes = objections.iter().any(|objection| matches!(objection, Some(Verdict::DeletesChanged(_))));
    if some_lack_deletes && batch.stays_together {
        return Vec::new();
    }
    let unopposed = batch.changes.iter().zip(objections).filter(|(_, objection)| objection.is_none());
    unopposed.map(|(change, _)| *change).collect()
}

/// Corrects the rows that were written with the id that we expected our snapshot to get.
fn move_to_snapshot(batch: &Batch, files: &NewFiles, expected: SnapshotId, actual: SnapshotId) -> Vec<Statement> {
    let inputs: Vec<_> =
        batch.retained_inputs().chain(batch.inputs_with_expired_rows()).map(|input| input.id).collect();
    let mut statements = Vec::new();
    for (column, ids) in [("end_snapshot", &inputs), ("begin_snapshot", &files.begun_anew)] {
        if ids.is_empty() {
            continue;
        }
        for table in ["ducklake_data_file", "ducklake_delete_file"] {
            let sql = format!("UPDATE {{lake}}.{table} SET {column} = $1 WHERE {column} = $2 AND data_file_id IN $3");
            statements.push(Statement::new(sql, [actual.0.into(), expected.0.into(), id_list(ids.iter().copied())]));
        }
    }
    statements
}

fn changes_made(batch: &Batch) -> String {
    let mut compactions = BTreeMap::<TableId, BTreeSet<&str>>::new();
    for Change { task, .. } in batch.changes {
        let of_table = compactions.entry(task.table().id).or_default();
        // A DELETE's own entry would abort every open INSERT.
        if task.history.ends_inputs() || task.history.expires_rows() {
            of_table.insert("rewrite_delete");
        } else if task.inputs.iter().any(|input| input.inlined.is_none()) {
            of_table.insert("merge_adjacent");
        }
    }
    let mut entries = Vec::new();
    for (table, actions) in compactions {
        entries.extend(actions.iter().map(|action| format!("{action}:{table}")));
        // DuckLake checks an open inlined DELETE against a flush, but not against a compaction. Without this entry
        // such a DELETE would commit against a file that is gone, and its row would come back.
        entries.push(format!("inline_flush:{table}"));
    }
    entries.join(",")
}

fn commit_message(batch: &Batch) -> String {
    let tables = match (batch.tables().len(), batch.changes.first()) {
        (1, Some(change)) => change.task.table().to_string(),
        (count, _) => format!("{count} tables"),
    };
    if let Some(first) = batch.changes.first()
        && batch.changes.iter().all(|change| change.task.history.expires_rows())
    {
        return format!("Delete the {} rows of {tables}", first.task.reason);
    }
    let outputs: usize = batch.changes.iter().map(|change| change.rewritten.outputs.len()).sum();
    let inlined_rows: u64 = batch.inlined_inputs().map(|input| input.rows).sum();
    let replaced = batch.replaced_inputs().count();
    let retained = batch.retained_inputs().count();
    let verb = match (replaced, retained) {
        (0, 0) if inlined_rows == 0 => return format!("Fold deletes of {tables} into delete files"),
        (0, 0) => return format!("Flush {inlined_rows} inlined rows of {tables} into {outputs} files"),
        (_, 0) => "Merge",
        (0, _) => "Rewrite",
        _ => "Merge and rewrite",
    };
    let and_rows = if inlined_rows > 0 { format!(" and {inlined_rows} inlined rows") } else { String::new() };
    format!("{verb} {} files{and_rows} of {tables} into {outputs}", replaced + retained)
}
