//! Compares the catalog's statistics with the values that files hold. A filter skips a file, or a whole table, by
//! those statistics, so bounds that are too narrow make it lose rows.

use super::problem::{Fault, Problem, Severity};
use crate::catalog::{ColumnBounds, ColumnEvidence, FileEvidence};
use crate::host::Connection;
use crate::model::{ColumnType, DataFile, Definition, FileId, Result, SnapshotId, Statistics};
use crate::rewrite::TrueStatistics;
use crate::upkeep::order::Ranks;

const REMEDY: &str = "call repair_lake with deep => true";

/// A file with the statistics of the values that were read from it.
pub(super) struct ReadFile<'a> {
    pub id: FileId,
    /// `None` for inlined rows.
    pub path: Option<&'a str>,
    pub statistics: Vec<TrueStatistics>,
}

/// `read_at` is the snapshot at which the files were listed, if they include all inlined rows.
pub(super) fn check_column(
    connection: &Connection,
    definition: &Definition,
    column: &ColumnEvidence,
    files: &[ReadFile],
    read_at: Option<SnapshotId>,
) -> Result<Vec<Problem>> {
    // No filter uses these, and those of an imported file are spelled in another way.
    if column.kind == ColumnType::Blob {
        return Ok(Vec::new());
    }
    let stated: foldhash::HashMap<FileId, _> = column.files.iter().map(|file| (file.file, file)).collect();
    let mut found = Vec::new();
    // A file that has been replaced meanwhile has no statistics any more.
    for file in files.iter().filter(|file| file.path.is_none() || stated.contains_key(&file.id)) {
        found.extend(file.statistics.iter().find(|it| it.inner.field == column.field).map(|actual| (file, actual)));
    }
    let all_stated = column.files.iter().flat_map(|file| &file.bounds).chain(&column.table);
    let mut texts: Vec<&Option<String>> = all_stated.flat_map(|bounds| [&bounds.min, &bounds.max]).collect();
    texts.extend(found.iter().flat_map(|(_, it)| [&it.inner.min, &it.inner.max, &it.outer.min, &it.outer.max]));
    texts.push(&column.default);
    let ranks = Ranks::of(connection, &column.kind, texts.into_iter().filter_map(Option::as_deref))?;

    let name = &column.name;
    // Filters use neither a nested field's count of values, nor the table's statistics of one.
    let is_top_level = definition.columns.iter().any(|top| top.id == column.field);
    let problem = |what, fault, file: &ReadFile| Problem {
        path: file.path.map(String::from),
        ..Problem::new(Severity::Error, Some(&definition.table), what, REMEDY).of(fault)
    };
    let mut problems = Vec::new();
    for &(file, actual) in &found {
        let Some(stated @ FileEvidence { bounds: Some(bounds), .. }) = stated.get(&file.id) else { continue };
        // DuckDB counts nothing in some types, such as INTERVAL, and DuckLake stores that as zeros.
        let has_null = stated.nulls.filter(|&nulls| nulls > 0 || stated.values != Some(0)).map(|nulls| nulls > 0);
        let denies_values = stated.values == Some(0) && bounds.min.is_some() && actual.inner.values > Some(0);
        let denial = (is_top_level && denies_values).then_some("deny the values that are there");
        if let Some(fault) = fault_in(bounds, has_null, &actual.inner, &ranks).or(denial) {
            let what = format!("the file's statistics for column '{name}' {fault}, so a filter can lose its rows");
            let mut right = actual.outer.clone();
            if definition.table.skips_statistics_of(column.field) {
                (right.min, right.max) = (None, None);
            }
            problems.push(problem(what, Fault::FileBounds(file.id, right), file));
        }
    }
    if let Some(bounds) = &column.table
        && is_top_level
        && filters_use_table_statistics(&column.kind, bounds)
        && let Some((fault, file)) = found
            .iter()
            .find_map(|(file, actual)| Some((fault_in(bounds, column.table_has_null, &actual.inner, &ranks)?, file)))
    {
        let place = if file.path.is_some() { "in this file" } else { "among its inlined rows" };
        let what = format!("the table's statistics for column '{name}' {fault} {place}, so a filter can lose rows");
        let was_read: foldhash::HashSet<FileId> = found.iter().map(|(file, _)| file.id).collect();
        let unread: Vec<&FileEvidence> = column.files.iter().filter(|file| !was_read.contains(&file.file)).collect();
        let is_known = |file: &&FileEvidence| {
            file.predates_column || file.bounds.as_ref().is_some_and(|it| it.min.is_some() && it.max.is_some())
        };
        let is_whole = unread.iter().all(is_known)
            && files.iter().all(|file| file.path.is_some() || was_read.contains(&file.id))
            && found.iter().all(|(_, it)| it.outer.min.is_some() || it.outer.values == Some(0));
        let found: Vec<&Statistics> = found.iter().map(|(_, actual)| &actual.outer).collect();
        let found = covering(column, &found, &unread, &ranks);
        problems.push(problem(what, Fault::TableBounds { found, whole_at: read_at.filter(|_| is_whole) }, file));
    }
    Ok(problems)
}

/// Whether the values that were read from a file lie within the bounds that the catalog has for it.
pub fn bounds_hold(
    connection: &Connection,
    definition: &Definition,
    columns: &[ColumnEvidence],
    file: &DataFile,
    statistics: Vec<TrueStatistics>,
) -> Result<bool> {
    let read = [ReadFile { id: file.id, path: Some(&file.stored.path), statistics }];
    for column in columns {
        let problems = check_column(connection, definition, column, &read, None)?;
        if problems.iter().any(|problem| matches!(problem.fault, Fault::FileBounds(..))) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Statistics that cover what was found, and the other files by their bounds or the column's default.
fn covering(column: &ColumnEvidence, found: &[&Statistics], unread: &[&FileEvidence], ranks: &Ranks) -> Statistics {
    let has_default = unread.iter().any(|file| file.predates_column);
    let stated = unread.iter().flat_map(|file| &file.bounds).flat_map(|bounds| [&bounds.min, &bounds.max]);
    let bounds =
        found.iter().flat_map(|it| [&it.min, &it.max]).chain(stated).chain(has_default.then_some(&column.default));
    let (min, max) = ranks.extremes(bounds.filter_map(Option::as_deref));
    let nulls = found.iter().filter_map(|it| it.nulls).chain(unread.iter().filter_map(|file| file.nulls));
    Statistics {
        field: column.field,
        min,
        max,
        nulls: Some(nulls.fold(u64::from(has_default && column.default.is_none()), u64::max)),
        has_nan: found.iter().map(|it| it.has_nan).max().flatten(),
        ..Statistics::default()
    }
}

fn filters_use_table_statistics(kind: &ColumnType, bounds: &ColumnBounds) -> bool {
    match kind {
        ColumnType::Interval | ColumnType::TimeTz | ColumnType::Integer { bits: 128, .. } => false,
        ColumnType::Float32 | ColumnType::Float64 => bounds.has_nan == Some(false),
        _ => true,
    }
}

/// The words name no value, since a result may reach people who are not to see the table's rows.
fn fault_in(stated: &ColumnBounds, has_null: Option<bool>, actual: &Statistics, ranks: &Ranks) -> Option<&'static str> {
    let rank = |text: &Option<String>| ranks.get(text.as_deref()?);
    let is_unreadable = |text: &Option<String>| text.is_some() && rank(text).is_none();
    if is_unreadable(&stated.min) || is_unreadable(&stated.max) {
        return Some("have a bound that is no value of its type");
    }
    if let (Some(stated), Some(actual)) = (rank(&stated.min), rank(&actual.min))
        && stated > actual
    {
        return Some("have a minimum above the least value");
    }
    if let (Some(stated), Some(actual)) = (rank(&stated.max), rank(&actual.max))
        && stated < actual
    {
        return Some("have a maximum below the greatest value");
    }
    if has_null == Some(false) && actual.nulls.is_some_and(|nulls| nulls > 0) {
        return Some("deny the NULLs that are there");
    }
    if stated.has_nan == Some(false) && actual.has_nan == Some(true) {
        return Some("deny the NaNs that are there");
    }
    None
}
