//! Mends a data or delete file that disagrees with the catalog: it corrects the catalog, rebuilds the file, or gives
//! up the rows that cannot be read.

use foldhash::HashMap;
use roaring::RoaringTreemap;

use super::examine::{Examiner, Finding};
use super::result::{Loss, Repair, snapshot_of};
use crate::catalog::{CatalogFile, Correction, Listing, MOST_CORRECTIONS};
use crate::compact::{Compactor, Rebuilder};
use crate::host::Connection;
use crate::model::{DataFile, Error, FileId, Partition, Result, SnapshotId, Statistics, Table, sql};
use crate::upkeep::check::{Fault, Problem};
use crate::upkeep::report::StepStatus;

/// The repair of some files of one table.
pub(super) struct FileRepair<'a> {
    compactor: &'a Compactor,
    listing: &'a Listing,
    table: &'a Table,
    drop_unreadable: bool,
    dry_run: bool,
    files: HashMap<FileId, CatalogFile>,
    live: HashMap<FileId, (&'a Partition, &'a DataFile)>,
    examiner: Examiner<'a>,
}

impl<'a> FileRepair<'a> {
    pub fn new(
        compactor: &'a Compactor,
        listing: &'a Listing,
        files: Vec<CatalogFile>,
        drop_unreadable: bool,
        dry_run: bool,
    ) -> Self {
        Self {
            compactor,
            listing,
            table: &listing.definition.table,
            drop_unreadable,
            dry_run,
            files: files.into_iter().map(|file| (file.id, file)).collect(),
            live: listing.files_by_id(),
            examiner: Examiner::new(compactor, &listing.definition),
        }
    }

    pub fn mend(&self, problems: Vec<Problem>) -> Result<Vec<Repair>> {
        let mut due: Vec<(&CatalogFile, Problem)> = Vec::new();
        for problem in problems {
            // One that has left the catalog meanwhile is no problem any more.
            if let Fault::DataFile(id) | Fault::DeleteFile(id) = problem.fault {
                due.extend(self.files.get(&id).map(|file| (file, problem)));
            }
        }
        due.sort_by_key(|(file, _)| file.id);
        let mut rebuilder = Rebuilder::new(self.compactor, self.table, &self.files);
        let mut repairs = Vec::new();
        for some in due.chunks(MOST_CORRECTIONS) {
            let mut waiting = Vec::new();
            for (file, problem) in some {
                match Error::catch(|| self.mend_file(&mut rebuilder, file, problem.clone())) {
                    Ok((repair, Some(new))) => waiting.push((repair, *file, new)),
                    Ok((repair, None)) => repairs.push(repair),
                    Err(error) => repairs.push(Repair::left(problem.clone()).after(Err(error))?),
                }
            }
            let committed = self.commit(&waiting);
            for (repair, ..) in waiting {
                repairs.push(repair.after(committed.clone())?);
            }
        }
        Ok(repairs)
    }

    /// Where the catalog is to get a new row for the file, the repair is only planned so far.
    fn mend_file(
        &self,
        rebuilder: &mut Rebuilder,
        file: &CatalogFile,
        problem: Problem,
    ) -> Result<(Repair, Option<CatalogFile>)> {
        let data_file = file.deletes_from.and_then(|id| self.files.get(&id));
        let live = self.live.get(&file.deletes_from.unwrap_or(file.id)).map(|(_, listed)| *listed);
        let finding = self.examiner.examine(file, data_file, live)?;
        let corrected = |right: &CatalogFile, problem| {
            let repair = Repair::new(problem, StepStatus::Planned, "the catalog gets the file's true sizes and count");
            Ok((repair, (!self.dry_run).then(|| right.clone())))
        };
        match &finding {
            Finding::Sound => return Ok((Repair::new(problem, StepStatus::Skipped, "it can be read now"), None)),
            Finding::Miscounted(right) => return corrected(right, problem),
            _ => {}
        }
        let rebuilt = rebuilder.count_inputs(file.id, &file.stored).and_then(|inputs| {
            Ok((inputs, if self.dry_run { None } else { Some(rebuilder.rebuild(file, data_file)?) }))
        });
        match rebuilt {
            Ok((inputs, new)) => {
                Ok((Repair::new(problem, StepStatus::Planned, format!("it is rebuilt from {inputs} input(s)")), new))
            }
            Err(error @ Error::CannotRebuild(_)) => match &finding {
                Finding::Alike(right) => corrected(right, problem),
                _ => Ok((self.give_up(file, &finding, problem, &error)?, None)),
            },
            // Another call may still rebuild it, so no row is given up.
            Err(error) => Err(error),
        }
    }

    fn commit(&self, waiting: &[(Repair, &CatalogFile, CatalogFile)]) -> Result<Option<SnapshotId>> {
        if waiting.is_empty() {
            return Ok(None);
        }
        let (catalog, storage) = (&self.compactor.catalog, self.compactor.rewriter.storage());
        let is_rebuilt = |(_, old, new): &&(_, &CatalogFile, CatalogFile)| old.stored.path != new.stored.path;
        let rebuilt = || waiting.iter().filter(is_rebuilt).map(|(.., new)| &new.stored);
        let discard = |_: &Error| storage.discard(rebuilt().map(|file| file.path.as_str()));
        let uncached = storage.uncached()?;
        rebuilt().try_for_each(|file| storage.sync(file).and_then(|()| uncached.expect(file))).inspect_err(discard)?;
        let correction = |(_, old, new): &(_, &CatalogFile, CatalogFile)| Correction::File {
            old_path: old.stored.path.clone(),
            new: new.clone(),
        };
        let message = format!("Repair {} files of {}", waiting.len(), self.table);
        match catalog
            .correct(self.table, &message, self.compactor.cancel(), |_| Ok(waiting.iter().map(correction).collect()))
        {
            // After any other error the commit may have taken effect.
            Err(error @ (Error::Busy { .. } | Error::Deferred(_))) => Err(error).inspect_err(discard),
            committed => committed.map(Some),
        }
    }

    fn give_up(&self, file: &CatalogFile, finding: &Finding, problem: Problem, why: &Error) -> Result<Repair> {
        let live = self.live.get(&file.deletes_from.unwrap_or(file.id)).filter(|_| !file.has_ended);
        let Some(&(partition, data_file)) = live else {
            let reason = format!("{why}; only earlier snapshots read it, so restore it or let them expire");
            return Ok(Repair::new(problem, StepStatus::Skipped, reason));
        };
        if matches!(finding, Finding::Other) || self.duckdb_reads(file, finding, data_file) {
            let reason =
                format!("{why}; it still has rows, so restore the right file, or move this one away to give them up");
            return Ok(Repair::new(problem, StepStatus::Failed, reason));
        }
        let (unreadable, loss) =
            self.loss(data_file, matches!(finding, Finding::Damaged) && file.id == data_file.id)?;
        let rows = format!("{} row(s)", loss.rows);
        let planned = if !self.drop_unreadable {
            let reason = format!("{why}; restore it, or give up {rows} with repair_lake and drop_unreadable => true");
            Repair::new(problem, StepStatus::Failed, reason)
        } else if file.id == data_file.id {
            Repair::new(problem, StepStatus::Planned, format!("{rows} are given up, since {why}"))
        } else {
            let reason = format!("the {rows} of its data file are given up, since nothing else says which are deleted");
            Repair::new(problem, StepStatus::Planned, reason)
        };
        let repair = Repair { loss: Some(loss), ..planned };
        if self.dry_run || !self.drop_unreadable {
            return Ok(repair);
        }
        repair.after(self.compactor.salvage(self.listing, partition, data_file, &unreadable).and_then(snapshot_of))
    }

    /// Whether readers get on with a file that we refuse, as one that is past our limits or has another writer's quirk.
    /// Damaged pages of the lake's own files are not put to DuckDB, which does not look at their checksums.
    fn duckdb_reads(&self, file: &CatalogFile, finding: &Finding, data_file: &DataFile) -> bool {
        let is_in_doubt = matches!(finding, Finding::Lost) || data_file.mapping.is_some();
        let scan =
            format!("SELECT max(hash(COLUMNS(*))) FROM system.main.read_parquet({})", sql::text(&file.stored.path));
        let read = |connection: Connection| {
            connection.interruptible(self.compactor.cancel(), || connection.execute(&scan, &[]))
        };
        is_in_doubt && self.compactor.rewriter.storage().connect().and_then(read).is_ok()
    }

    /// The positions that cannot be read, and the live rows among them.
    fn loss(&self, file: &DataFile, has_a_footer: bool) -> Result<(RoaringTreemap, Loss)> {
        let rewriter = &self.compactor.rewriter;
        let mut positions = RoaringTreemap::new();
        let mut in_footer = Vec::new();
        if has_a_footer {
            let unreadable = rewriter.unreadable_rows(&self.listing.definition, file)?;
            (positions, in_footer) = (unreadable.positions, unreadable.statistics);
        }
        let rows = if has_a_footer {
            positions.difference_len(&rewriter.deleted_before(file, SnapshotId(i64::MAX))?)
        } else {
            positions.insert_range(0..file.rows);
            file.rows.saturating_sub(file.deletes.count())
        };
        Ok((positions, Loss { rows, bounds: self.bounds(file.id, &in_footer)? }))
    }

    /// For each column, the bounds in the footer or else those of the whole file.
    fn bounds(&self, file: FileId, in_footer: &[Statistics]) -> Result<String> {
        let mut parts = Vec::new();
        for column in self.examiner.evidence_of(file)? {
            if !self.listing.definition.columns.iter().any(|top| top.id == column.field) {
                continue;
            }
            let own = in_footer
                .iter()
                .find(|it| it.field == column.field)
                .and_then(|it| it.min.as_ref().zip(it.max.as_ref()));
            let stated = column.files.first().and_then(|it| it.bounds.as_ref());
            if let Some((min, max)) = own.or(stated.and_then(|it| it.min.as_ref().zip(it.max.as_ref()))) {
                parts.push(format!("{}: {min} to {max}", column.name));
            }
        }
        Ok(parts.join("; "))
    }
}
