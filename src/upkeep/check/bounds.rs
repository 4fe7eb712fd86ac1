//! Compares the catalog's statistics with the values that files hold. A filter skips a file, or a whole table, by
//! those statistics, so bounds that are too narrow make it lose rows.

use super::problem::{Problem, Severity};
use crate::catalog::{ColumnBounds, ColumnEvidence};
use crate::host::Connection;
use crate::model::{ColumnType, Definition, FileId, Result, Statistics};
use crate::upkeep::order::Ranks;

/// A file with the statistics of the values that were read from it.
pub(super) struct ReadFile<'a> {
    pub id: FileId,
    pub path: &'a str,
    pub statistics: Vec<Statistics>,
}

pub(super) fn check_column(
    connection: &Connection,
    definition: &Definition,
    column: &ColumnEvidence,
    files: &[ReadFile],
) -> Result<Vec<Problem>> {
    // No filter uses these, and those of an imported file are spelled in another way.
    if column.kind == ColumnType::Blob {
        return Ok(Vec::new());
    }
    let table = &definition.table;
    // Filters use no table's statistics of a nested field.
    let is_top_level = definition.columns.iter().any(|top| top.id == column.field);
    let stated: foldhash::HashMap<FileId, _> = column.files.iter().map(|file| (file.file, file)).collect();
    let mut found = Vec::new();
    for file in files {
        let actual = file.statistics.iter().find(|actual| actual.field == column.field && actual.shredded.is_none());
        // A file that has been replaced meanwhile has no statistics any more.
        if let (Some(actual), Some(&stated)) = (actual, stated.get(&file.id)) {
            found.push((file.path, actual, stated));
        }
    }
    let all_stated = column.files.iter().flat_map(|file| &file.bounds).chain(&column.table);
    let mut texts: Vec<&Option<String>> = all_stated.flat_map(|bounds| [&bounds.min, &bounds.max]).collect();
    texts.extend(found.iter().flat_map(|(_, actual, _)| [&actual.min, &actual.max]));
    let ranks = Ranks::of(connection, &column.kind, texts.into_iter().filter_map(Option::as_deref))?;

    let name = &column.name;
    let mut problems = Vec::new();
    let mut fault_of_table = None;
    for (path, actual, stated) in found {
        // DuckDB counts nothing in some types, such as INTERVAL, and DuckLake stores that as zeros.
        let has_null = stated.nulls.filter(|&nulls| nulls > 0 || stated.values != Some(0)).map(|nulls| nulls > 0);
        if let Some(fault) = stated.bounds.as_ref().and_then(|bounds| fault_in(bounds, has_null, actual, &ranks)) {
            let what = format!("the file's statistics for column '{name}' {fault}, so a filter can lose its rows");
            let remedy = format!(
                "in ducklake_file_column_stats, correct the row with data_file_id {} and column_id {}, or set its \
                 bounds and counts to NULL",
                stated.file, column.field
            );
            problems.push(Problem::new(Severity::Error, Some(table), what, remedy).at(path));
        }
        if let (None, Some(bounds)) = (&fault_of_table, &column.table)
            && is_top_level
            && filters_use_table_statistics(&column.kind, bounds)
        {
            fault_of_table = fault_in(bounds, column.table_has_null, actual, &ranks).map(|fault| (fault, path));
        }
    }
    if let Some((fault, path)) = fault_of_table {
        let what =
            format!("the table's statistics for column '{name}' {fault} in this file, so a filter can lose rows");
        let remedy = format!(
            "in ducklake_table_column_stats, widen the row with table_id {} and column_id {}, and attach the lake again",
            table.id, column.field
        );
        problems.push(Problem::new(Severity::Error, Some(table), what, remedy).at(path));
    }
    Ok(problems)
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
