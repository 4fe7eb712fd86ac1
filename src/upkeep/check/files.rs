//! Opens every file that a retained snapshot reads, and compares it with the catalog.

use super::bounds::{ReadFile, check_column};
use super::problem::{Fault, Problem, Severity};
use crate::catalog::{Catalog, CatalogFile, Listing};
use crate::model::{DataFile, Definition, Error, FileId, Result, SnapshotId, StoredFile, Table, is_remote, parallel};
use crate::rewrite::{InlinedQuery, Rewriter, TrueStatistics, why_not_written};
use crate::storage::StagingFolder;
use crate::upkeep::extent::Extent;

/// The tables whose files are in memory at once.
const TABLES_PER_LISTING: usize = 500;
/// Footers that are fetched from remote storage at once.
const REMOTE_REQUESTS: usize = 16;

const RESTORE: &str = "if storage is in order, call repair_lake, with deep => true for a damaged page, or restore the \
                       file from a backup";
const REPAIR: &str = "call repair_lake";

/// What opening one data file and its delete files has found.
#[derive(Default)]
struct Opened {
    problems: Vec<Problem>,
    /// Of its values, after a deep check.
    statistics: Vec<TrueStatistics>,
}

/// Without `deep`, only delete files and footers are read.
pub fn check_files(catalog: &Catalog, rewriter: &Rewriter, extent: &Extent, deep: bool) -> Result<Vec<Problem>> {
    let mut problems = Vec::new();
    for tables in extent.tables.chunks(TABLES_PER_LISTING) {
        for (table, listing) in tables.iter().zip(catalog.list_tables(tables, rewriter.cancel())?) {
            match listing {
                Ok(listing) => problems.extend(check_live_files(catalog, rewriter, &listing, deep)?),
                Err(error) => {
                    let what = format!("its rows in the catalog cannot be read: {error}");
                    problems.push(Problem::new(Severity::Error, Some(table), what, "restore them from a backup"));
                }
            }
        }
    }
    problems.extend(check_ended_files(catalog, rewriter, extent, deep)?);
    without_files_that_have_left(catalog, rewriter, problems)
}

fn check_live_files(catalog: &Catalog, rewriter: &Rewriter, listing: &Listing, deep: bool) -> Result<Vec<Problem>> {
    let definition = &*listing.definition;
    let table = &definition.table;
    let files: Vec<&DataFile> = listing.partitions.iter().flat_map(|partition| &partition.files).collect();
    let width = width(rewriter, &table.folder, deep);
    let opened = parallel::collect(width, &files, |file| open_data_file(rewriter, definition, file, deep))?;
    let mut problems = Vec::new();
    let mut read = Vec::new();
    for (file, opened) in files.iter().zip(opened) {
        problems.extend(opened.problems);
        read.push(ReadFile { id: file.id, path: Some(&file.stored.path), statistics: opened.statistics });
    }
    let mut read_at = None;
    if deep {
        match read_inlined_rows(catalog, rewriter, listing, &mut read) {
            Ok(are_all) => read_at = are_all.then(|| listing.latest()),
            Err(error) => problems.push(not_checked(table, "its inlined rows", error)?),
        }
    }
    if deep && !read.is_empty() {
        for column in catalog.column_evidence(table.id, rewriter.cancel())? {
            problems.extend(check_column(catalog.connection(), definition, &column, &read, read_at)?);
        }
    }
    Ok(problems)
}

/// The table's bounds must cover these too. It reads those that a flush could take, and says whether that is all.
fn read_inlined_rows(
    catalog: &Catalog,
    rewriter: &Rewriter,
    listing: &Listing,
    read: &mut Vec<ReadFile>,
) -> Result<bool> {
    let definition = &listing.definition;
    let mut are_all = catalog.superseded_rows(definition.table.id, rewriter.cancel())? == 0;
    for inlined in catalog.inlined_tables_at(definition.table.id, listing.latest(), true, rewriter.cancel())? {
        if why_not_written(&inlined.columns).is_some() {
            are_all = false;
            continue;
        }
        let folder = StagingFolder::create(rewriter.storage())?;
        let staged = catalog.read_inlined_rows(&inlined, SnapshotId(0), rewriter.cancel(), |connection, query| {
            let rows = InlinedQuery { table: &definition.table, connection, query, columns: &inlined.columns };
            rewriter.stage_inlined_rows(&rows, &folder)
        })?;
        let statistics = rewriter.inspect(definition, &staged, true)?.statistics;
        read.push(ReadFile { id: FileId(-1 - read.len() as i64), path: None, statistics });
        are_all &= staged.rows == inlined.rows;
    }
    Ok(are_all)
}

fn open_data_file(rewriter: &Rewriter, definition: &Definition, file: &DataFile, deep: bool) -> Result<Opened> {
    let table = &definition.table;
    let mut opened = Opened::default();
    for deletes in &file.deletes.files {
        let rows = if deletes.is_vector { None } else { Some(deletes.count) };
        opened.problems.extend(check_stored(rewriter, table, &deletes.stored, rows, Fault::DeleteFile(deletes.id))?);
    }
    let doubled = |what: String| {
        Problem::new(Severity::Error, Some(table), what, REPAIR)
            .at(&file.stored.path)
            .of(Fault::DoubledDeletes(file.id))
    };
    let (counted, live_delete_files) = (file.deletes.count(), file.deletes.live_files());
    if counted > file.rows {
        opened.problems.push(doubled(format!("the catalog counts {counted} deleted rows in a file of {}", file.rows)));
    }
    if live_delete_files > 1 {
        let what = format!("it has {live_delete_files} delete files at once, so queries read its rows as many times");
        opened.problems.push(doubled(what));
    }
    match rewriter.inspect(definition, file, deep) {
        Ok(inspection) => {
            opened.problems.extend(check_footer_size(
                table,
                &file.stored,
                inspection.footer_size,
                Fault::DataFile(file.id),
            ));
            // Writers that race can record one delete twice: inlined, in a delete file, or in both.
            if counted > inspection.deleted_rows {
                let twice = counted - inspection.deleted_rows;
                opened
                    .problems
                    .push(doubled(format!("{twice} of its deletes are recorded twice, so count(*) is too low")));
            }
            opened.statistics = inspection.statistics;
        }
        Err(error) => {
            let is_at_fault = |stored: &StoredFile| matches!(&error, Error::File { path, .. } if *path == stored.path);
            let problem = match file.deletes.files.iter().find(|deletes| is_at_fault(&deletes.stored)) {
                Some(deletes) => problem_of(table, &deletes.stored, error, Fault::DeleteFile(deletes.id))?,
                None => problem_of(table, &file.stored, error, Fault::DataFile(file.id))?,
            };
            // A bad delete file has been found above already.
            if !opened.problems.iter().any(|known| known.fault == problem.fault) {
                opened.problems.push(problem);
            }
        }
    }
    Ok(opened)
}

/// A deep check finds only the damage that checksums show in these.
fn check_ended_files(catalog: &Catalog, rewriter: &Rewriter, extent: &Extent, deep: bool) -> Result<Vec<Problem>> {
    let files = catalog.ended_files(&extent.tables, rewriter.cancel())?;
    let found = parallel::collect(width(rewriter, &catalog.lake.data_path, deep), &files, |file| {
        let CatalogFile { id, stored, rows, deletes_from, is_vector, .. } = file;
        let Some(table) = extent.table(file.table) else { return Ok(None) };
        let fault = if deletes_from.is_some() { Fault::DeleteFile(*id) } else { Fault::DataFile(*id) };
        let problem = check_stored(rewriter, table, stored, (!is_vector).then_some(*rows), fault.clone())?;
        if problem.is_some() || !deep || *is_vector {
            return Ok(problem);
        }
        rewriter.check_checksums(stored).err().map(|error| problem_of(table, stored, error, fault)).transpose()
    })?;
    let mut problems: Vec<Problem> = found.into_iter().flatten().collect();
    for problem in &mut problems {
        problem.remedy += "; only earlier snapshots read it, so expiring them ends the problem too";
    }
    Ok(problems)
}

/// `rows` is `None` for a file without a Parquet footer.
fn check_stored(
    rewriter: &Rewriter,
    table: &Table,
    file: &StoredFile,
    rows: Option<u64>,
    fault: Fault,
) -> Result<Option<Problem>> {
    rewriter.cancel().check()?;
    let footer_size = match rows {
        Some(rows) => rewriter.inspect_stored(file, rows).map(|found| found.footer_size),
        None => rewriter.storage().expect(file).map(|()| file.footer_size),
    };
    match footer_size {
        Ok(found) => Ok(check_footer_size(table, file, found, fault)),
        Err(error) => problem_of(table, file, error, fault).map(Some),
    }
}

fn check_footer_size(table: &Table, file: &StoredFile, found: u64, fault: Fault) -> Option<Problem> {
    if file.footer_size == 0 || file.footer_size == found {
        return None;
    }
    let what = format!("its footer has {found} bytes, and the catalog says {}", file.footer_size);
    Some(Problem::new(Severity::Error, Some(table), what, RESTORE).at(&file.path).of(fault))
}

fn problem_of(table: &Table, file: &StoredFile, error: Error, fault: Fault) -> Result<Problem> {
    let problem = match error {
        Error::File { cause, .. } => Problem::new(Severity::Error, Some(table), cause, RESTORE).of(fault),
        other => not_checked(table, "the file", other)?,
    };
    Ok(problem.at(&file.path))
}

/// An interrupt stays an error.
fn not_checked(table: &Table, what: &str, error: Error) -> Result<Problem> {
    if error == Error::Interrupted {
        return Err(error);
    }
    let what = format!("{what} could not be checked: {error}");
    Ok(Problem::new(Severity::Warning, Some(table), what, "query the table to see whether it reads"))
}

fn width(rewriter: &Rewriter, folder: &str, deep: bool) -> usize {
    if is_remote(folder) && !deep { REMOTE_REQUESTS } else { rewriter.limits().threads }
}

/// Upkeep beside the check may replace and remove a file that was listed. That is no problem.
fn without_files_that_have_left(
    catalog: &Catalog,
    rewriter: &Rewriter,
    mut problems: Vec<Problem>,
) -> Result<Vec<Problem>> {
    let mut have_left: foldhash::HashSet<String> = problems.iter().filter_map(|problem| problem.path.clone()).collect();
    if have_left.is_empty() {
        return Ok(problems);
    }
    catalog.for_each_path_in_use(rewriter.cancel(), |path| _ = have_left.remove(path))?;
    problems.retain(|problem| problem.path.as_ref().is_none_or(|path| !have_left.contains(path)));
    Ok(problems)
}
