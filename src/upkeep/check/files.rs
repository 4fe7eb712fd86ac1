//! Opens every file that a retained snapshot reads, and compares it with the catalog.

use super::bounds::{ReadFile, check_column};
use super::problem::{Problem, Severity};
use crate::catalog::{Catalog, Listing};
use crate::model::{DataFile, Definition, Error, Result, Statistics, StoredFile, Table, is_remote, parallel};
use crate::rewrite::Rewriter;
use crate::upkeep::extent::Extent;

/// The tables whose files are in memory at once.
const TABLES_PER_LISTING: usize = 500;
/// Footers that are fetched from remote storage at once.
const REMOTE_REQUESTS: usize = 16;

const RESTORE: &str = "if storage is in order, restore the file from a backup; until then, queries that need it fail";
const REWRITE: &str = "rewrite the file with rewrite_data_files and delete_threshold => 0";

/// What opening one data file and its delete files has found.
#[derive(Default)]
struct Opened {
    problems: Vec<Problem>,
    /// Of its values, after a deep check.
    statistics: Vec<Statistics>,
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
    problems.extend(check_ended_files(catalog, rewriter, extent)?);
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
        read.push(ReadFile { id: file.id, path: &file.stored.path, statistics: opened.statistics });
    }
    if deep && !read.is_empty() {
        for column in catalog.column_evidence(table.id, rewriter.cancel())? {
            problems.extend(check_column(catalog.connection(), definition, &column, &read)?);
        }
    }
    Ok(problems)
}

fn open_data_file(rewriter: &Rewriter, definition: &Definition, file: &DataFile, deep: bool) -> Result<Opened> {
    let table = &definition.table;
    let mut opened = Opened::default();
    for deletes in &file.deletes.files {
        let rows = if deletes.is_vector { None } else { Some(deletes.count) };
        opened.problems.extend(check_stored(rewriter, table, &deletes.stored, rows)?);
    }
    if file.deletes.count() > file.rows {
        let what = format!("the catalog counts {} deleted rows in a file of {}", file.deletes.count(), file.rows);
        let remedy = "correct delete_count in ducklake_delete_file, or record_count in ducklake_data_file";
        opened.problems.push(Problem::new(Severity::Error, Some(table), what, remedy).at(&file.stored.path));
    }
    let live_delete_files = file.deletes.files.iter().filter(|deletes| deletes.end.is_none()).count();
    if live_delete_files > 1 {
        let what = format!("it has {live_delete_files} delete files at once, so queries read its rows as many times");
        let remedy = "in ducklake_delete_file, give all but one an end_snapshot, and delete their rows again";
        opened.problems.push(Problem::new(Severity::Error, Some(table), what, remedy).at(&file.stored.path));
    }
    match rewriter.inspect(definition, file, deep) {
        Ok(inspection) => {
            opened.problems.extend(check_footer_size(table, &file.stored, inspection.footer_size));
            opened.problems.extend(check_doubled_deletes(table, file, inspection.deleted_rows));
            opened.statistics = inspection.statistics;
        }
        Err(error) => {
            let mut delete_files = file.deletes.files.iter().map(|deletes| &deletes.stored);
            let is_at_fault = |stored: &&StoredFile| matches!(&error, Error::File { path, .. } if *path == stored.path);
            let at_fault = delete_files.find(is_at_fault).unwrap_or(&file.stored);
            let problem = problem_of(table, at_fault, error)?;
            // A bad delete file has been found above already.
            if !opened.problems.iter().any(|known| known.path == problem.path) {
                opened.problems.push(problem);
            }
        }
    }
    Ok(opened)
}

/// Writers that race can record one delete twice: inlined, in a delete file, or in both.
fn check_doubled_deletes(table: &Table, file: &DataFile, deleted_rows: u64) -> Option<Problem> {
    let doubled = file.deletes.count().saturating_sub(deleted_rows);
    if doubled == 0 {
        return None;
    }
    let what = format!("{doubled} of its deletes are recorded twice, so count(*) is too low");
    Some(Problem::new(Severity::Error, Some(table), what, REWRITE).at(&file.stored.path))
}

fn check_ended_files(catalog: &Catalog, rewriter: &Rewriter, extent: &Extent) -> Result<Vec<Problem>> {
    let files = catalog.ended_files(&extent.tables, rewriter.cancel())?;
    let found = parallel::collect(width(rewriter, &catalog.lake.data_path, false), &files, |file| {
        match extent.table(file.table) {
            Some(table) => check_stored(rewriter, table, &file.stored, file.rows),
            None => Ok(None),
        }
    })?;
    let mut problems: Vec<Problem> = found.into_iter().flatten().collect();
    for problem in &mut problems {
        problem.remedy += "; only earlier snapshots read it, so expiring them ends the problem too";
    }
    Ok(problems)
}

/// `rows` is `None` for a file without a Parquet footer.
fn check_stored(rewriter: &Rewriter, table: &Table, file: &StoredFile, rows: Option<u64>) -> Result<Option<Problem>> {
    rewriter.cancel().check()?;
    let checked = match rows {
        Some(rows) => {
            rewriter.inspect_stored(file, rows).map(|found| check_footer_size(table, file, found.footer_size))
        }
        None => rewriter.storage().expect(file).map(|()| None),
    };
    checked.or_else(|error| problem_of(table, file, error).map(Some))
}

fn check_footer_size(table: &Table, file: &StoredFile, found: u64) -> Option<Problem> {
    if file.footer_size == 0 || file.footer_size == found {
        return None;
    }
    let what = format!("its footer has {found} bytes, and the catalog says {}", file.footer_size);
    let remedy = format!("restore the file from a backup or, if it is the right one, set its footer_size to {found}");
    Some(Problem::new(Severity::Error, Some(table), what, remedy).at(&file.path))
}

/// An interrupt stays an error.
fn problem_of(table: &Table, file: &StoredFile, error: Error) -> Result<Problem> {
    Ok(match error {
        Error::Interrupted => return Err(error),
        Error::File { cause, .. } => Problem::new(Severity::Error, Some(table), cause, RESTORE).at(&file.path),
        other => {
            let what = format!("the file could not be checked: {other}");
            Problem::new(Severity::Warning, Some(table), what, "query the table to see whether it reads").at(&file.path)
        }
    })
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
