//! Makes inputs of inlined rows, and tasks that take inlined rows and deletes out of the catalog.
//!
//! Inlined rows are copied into one staged file for each partition. The table's policy sees those beside its files, so
//! a merge that is due takes them along. Each that no merge takes is flushed by a task of its own.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use roaring::RoaringTreemap;

use super::compaction::Flush;
use crate::catalog::{Catalog, InlinedTable, Listing, PartitionFiles};
use crate::model::{
    Arrangement, DataFile, Error, FileId, History, InlinedRows, Outcome, Partition, Reason, Result, SnapshotId, Status,
    Task,
};
use crate::rewrite::{Execution, InlinedQuery, Rewriter, why_not_written};
use crate::storage::StagingFolder;

const CHANGED_BY_PARQUET: &str = "Parquet cannot hold a value of theirs, such as a time with an offset, an interval \
                                  that is negative or finer than a millisecond, or a number of 39 digits";
const OR_OLDER_BUCKETS: &str = ", or a retained snapshot looks for them in the buckets of an older partitioning";

/// Stages inlined rows for the length of one call.
pub(super) struct InlinedStager<'a> {
    catalog: &'a Catalog,
    rewriter: &'a Rewriter,
    folder: OnceCell<Result<StagingFolder>>,
    /// Staged files have negative ids, which no file of a lake has.
    last_id: Cell<i64>,
}

/// The inlined rows of one table.
#[derive(Default)]
pub(super) struct StagedRows {
    /// For each staged file, the task that flushes it alone.
    pub tasks: Vec<Task>,
    /// Why some rows stay in the catalog.
    pub left: Vec<Outcome>,
}

impl<'a> InlinedStager<'a> {
    pub fn new(catalog: &'a Catalog, rewriter: &'a Rewriter) -> Self {
        Self { catalog, rewriter, folder: OnceCell::new(), last_id: Cell::new(0) }
    }

    /// An interrupt is the only error. Any other is an outcome, and holds back no compaction.
    pub fn stage(&self, listing: &Listing, flush: &Flush) -> Result<StagedRows> {
        let mut staged = StagedRows::default();
        match Error::catch(|| self.stage_all(listing, flush, &mut staged)) {
            Ok(()) => {}
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(error) => staged.left.push(outcome(listing, Status::Failed, error)),
        }
        Ok(staged)
    }

    fn stage_all(&self, listing: &Listing, flush: &Flush, staged: &mut StagedRows) -> Result<()> {
        let cancel = self.rewriter.cancel();
        let with_deleted = !listing.next_delete_loses_history();
        // DuckLake looks a value's bucket up by the spec of the snapshot that is read, whichever spec a file has.
        let older_buckets_until = listing.bucketed_until.filter(|&end| end > listing.oldest());
        // The rows after the last such snapshot are free, though they began under the buckets.
        let older_buckets_until =
            older_buckets_until.map(|end| listing.hole_at(SnapshotId(end.0 - 1)).map_or(end, |hole| hole.first));
        if let Some(pin) = &listing.slowest_reader
            && self.catalog.has_inlined_rows_after(listing.definition.table.id, pin.snapshot, cancel)?
        {
            staged.left.push(outcome(
                listing,
                Status::Skipped,
                format!("some rows stay inlined: {}", pin.why_it_holds_rows()),
            ));
        }
        for inlined in self.catalog.inlined_tables(listing, with_deleted, cancel)? {
            let stay = |rows, cause| outcome(listing, Status::Skipped, format!("{rows} row(s) stay inlined: {cause}"));
            if let Some(cause) = why_not_written(&inlined.columns) {
                staged.left.push(stay(inlined.rows, cause));
                continue;
            }
            let file = self.copy(listing, &inlined, older_buckets_until.unwrap_or_default())?;
            if file.rows < inlined.rows {
                let or_buckets = if older_buckets_until.is_some() { OR_OLDER_BUCKETS } else { "" };
                staged.left.push(stay(inlined.rows - file.rows, format!("{CHANGED_BY_PARQUET}{or_buckets}")));
            }
            if file.rows > 0 {
                let task = |partition, file| task_of(listing, &inlined, flush, partition, file);
                let mut parts = self.route(task(Partition::default(), file))?;
                self.tie_to_catalog(&inlined, &mut parts)?;
                for (_, file) in &mut parts {
                    file.hole = listing.hole_at(file.begin);
                }
                staged.tasks.extend(parts.into_iter().map(|(partition, file)| task(partition, file)));
            }
        }
        Ok(())
    }

    fn folder(&self) -> Result<&StagingFolder> {
        self.folder.get_or_init(|| StagingFolder::create(self.rewriter.storage())).as_ref().map_err(Error::clone)
    }

    fn copy(&self, listing: &Listing, inlined: &InlinedTable, earliest: SnapshotId) -> Result<DataFile> {
        let table = &listing.definition.table;
        let folder = self.folder()?;
        self.catalog.read_inlined_rows(inlined, earliest, self.rewriter.cancel(), |connection, query| {
            let rows = InlinedQuery { table, connection, query, columns: &inlined.columns };
            self.rewriter.stage_inlined_rows(&rows, folder)
        })
    }

    /// Tells each staged file which rows of the catalog table it holds, and which of those are deleted.
    fn tie_to_catalog(&self, inlined: &InlinedTable, parts: &mut [(Partition, DataFile)]) -> Result<()> {
        let mut all_ids = RoaringTreemap::new();
        for (_, file) in parts.iter_mut() {
            let row_ids = self.rewriter.row_ids(file)?;
            if let Some(id) = row_ids.iter().find(|&&id| !all_ids.insert(id as u64)) {
                let name = &inlined.versions.catalog_table;
                return Err(Error::Lake(format!("the catalog's table {name} holds the row with the id {id} twice")));
            }
            self.last_id.set(self.last_id.get() - 1);
            file.id = FileId(self.last_id.get());
            file.inlined = Some(InlinedRows { versions: Arc::clone(&inlined.versions), row_ids: row_ids.into() });
        }
        // Where rows have left the catalog already, the commit finds that too.
        if !inlined.versions.deleted_at.is_empty() {
            let files: Vec<&DataFile> = parts.iter().map(|(_, file)| file).collect();
            let mut deletes = self.catalog.deletes_of_copies(&files, self.rewriter.cancel())?;
            for (_, file) in parts.iter_mut() {
                file.deletes = deletes.remove(&file.id).unwrap_or_default();
            }
        }
        Ok(())
    }

    /// A staged file for each partition of today's spec that the task's rows belong to.
    fn route(&self, mut task: Task) -> Result<Vec<(Partition, DataFile)>> {
        if task.definition.partition_spec.as_ref().is_none_or(|spec| spec.keys.is_empty()) {
            return Ok(task.inputs.into_iter().map(|file| (Partition::default(), file)).collect());
        }
        task.arrangement = Arrangement::Route;
        let table = &mut Arc::make_mut(&mut task.definition).table;
        table.folder = self.folder()?.path();
        table.options.insert("hive_file_pattern".into(), "false".into());
        let routed = self.rewriter.rewrite(&task, Execution::default())?;
        Ok(routed.outputs.iter().map(|output| (output.partition.clone(), DataFile::from(output))).collect())
    }
}

impl StagedRows {
    /// Adds the staged files to the listing. They come last in their partitions, as their rows are the newest.
    pub fn offer_to(&self, listing: &mut Listing) {
        let listed = listing.partitions.iter().map(|listed| listed.partition.clone());
        let mut places: foldhash::HashMap<Partition, usize> = listed.zip(0..).collect();
        for Task { partition, inputs, .. } in &self.tasks {
            let place = *places.entry(partition.clone()).or_insert_with(|| {
                listing.partitions.push(PartitionFiles { partition: partition.clone(), files: Vec::new() });
                listing.partitions.len() - 1
            });
            listing.partitions[place].files.extend(inputs.iter().cloned());
        }
    }
}

/// The rows keep the schema that they were inlined with, as the rows of any older file do.
fn task_of(listing: &Listing, inlined: &InlinedTable, flush: &Flush, partition: Partition, file: DataFile) -> Task {
    let history = History::Kept { begin: file.begin, drop_before: listing.oldest() };
    Task {
        columns: Arc::new(listing.history.at(inlined.schema_begin)),
        forecast: file.stored.size,
        target: flush.target,
        is_flush: true,
        ..unplanned_task(listing, history, partition, vec![file], flush.reason.clone())
    }
}

/// For each partition, a task that gives a new delete file to each of its files that `needs_one`.
pub(super) fn fold_deletes(
    listing: &Listing,
    reason: &str,
    needs_one: impl Fn(&Partition, &DataFile) -> bool,
) -> Vec<Task> {
    let mut tasks = Vec::new();
    for PartitionFiles { partition, files } in &listing.partitions {
        let inputs: Vec<DataFile> = files.iter().filter(|file| needs_one(partition, file)).cloned().collect();
        if !inputs.is_empty() {
            tasks.push(unplanned_task(listing, History::DeletesFolded, partition.clone(), inputs, reason.into()));
        }
    }
    tasks
}

/// A task that no policy has asked for.
pub(super) fn unplanned_task(
    listing: &Listing,
    history: History,
    partition: Partition,
    inputs: Vec<DataFile>,
    reason: Reason,
) -> Task {
    Task {
        history,
        arrangement: Arrangement::TableOrder,
        definition: Arc::clone(&listing.definition),
        partition,
        inputs,
        columns: Arc::default(),
        target: u64::MAX,
        forecast: 0,
        value: 0.0,
        reason,
        run: None,
        overlap: None,
        is_flush: false,
        expired_rows: RoaringTreemap::new(),
    }
}

fn outcome(listing: &Listing, status: Status, reason: impl ToString) -> Outcome {
    Outcome { is_flush: true, ..Outcome::new(&listing.definition.table, &Partition::default(), status, reason) }
}
