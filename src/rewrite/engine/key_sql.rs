//! A table's sort keys and partition keys as SQL over today's columns.

use super::projection::{self, Purpose};
use super::scan::{self, ORIGIN, Scan, Selected};
use super::session::{Engine, ShapedFile};
use crate::host::{Connection, Row};
use crate::model::{Column, ColumnType, Definition, Error, FieldId, PartitionKey, Result, SortKey, Unit, sql};

fn direction(key: &SortKey) -> String {
    let order = if key.descending { "DESC" } else { "ASC" };
    let nulls = if key.nulls_first { "FIRST" } else { "LAST" };
    format!("{order} NULLS {nulls}")
}

/// The line break ends any comment in the user's expression.
fn expression(key: &SortKey) -> String {
    format!("({}\n)", key.expression)
}

/// A blob that sorts as the keys do. It goes by the bytes of text, so a collation needs `with_collations` first.
pub fn sort_key(keys: &[SortKey]) -> String {
    let parts: Vec<_> = keys.iter().map(|key| format!("{}, '{}'", expression(key), direction(key))).collect();
    // Without the text at its end, a key of up to eight bytes would come as an integer.
    format!("system.main.create_sort_key({}, '', 'ASC NULLS LAST')", parts.join(", "))
}

pub fn todays_column(definition: &Definition, field: FieldId) -> Result<&Column> {
    let column = definition.columns.iter().find(|column| column.id == field);
    column.ok_or_else(|| Error::Lake(format!("table {} has no column with the id {field}", definition.table)))
}

/// The text of a row's partition value, as DuckLake puts it into the catalog when its time zone is UTC.
pub fn partition_value(key: &PartitionKey, definition: &Definition) -> Result<String> {
    let column = todays_column(definition, key.field)?;
    let name = sql::identifier(&column.name);
    let in_utc = match column.kind {
        ColumnType::TimestampTz => format!("make_timestamp(epoch_us({name}))"),
        // Casts round, and what counts is the period that a time lies in.
        ColumnType::TimestampTzNanos | ColumnType::Timestamp(Unit::Nanos) => {
            format!("make_timestamp(epoch_ns({name}) // 1000 - (epoch_ns({name}) % 1000 < 0)::BIGINT)")
        }
        _ => format!("{name}::TIMESTAMP"),
    };
    let transform = key.transform.to_ascii_lowercase();
    let buckets = transform.strip_prefix("bucket(").and_then(|rest| rest.strip_suffix(')')?.trim().parse::<u64>().ok());
    let value = match (transform.as_str(), buckets) {
        ("identity", _) if column.kind == ColumnType::TimestampTz => {
            format!("if(isfinite({name}), {in_utc}::VARCHAR || '+00', {name}::VARCHAR)")
        }
        ("identity", _) => name,
        ("year" | "month" | "day" | "hour", _) if column.kind.has_zone() => {
            format!("system.main.{transform}({in_utc})")
        }
        ("year" | "month" | "day" | "hour", _) => format!("system.main.{transform}({name})"),
        ("epoch_year", _) => format!("system.main.year({in_utc}) - 1970"),
        ("epoch_month", _) => format!("(system.main.year({in_utc}) - 1970) * 12 + system.main.month({in_utc}) - 1"),
        ("epoch_day", _) => format!("{in_utc}::DATE - DATE '1970-01-01'"),
        ("epoch_hour", _) => format!("({in_utc}::DATE - DATE '1970-01-01') * 24 + system.main.hour({in_utc})"),
        (_, Some(buckets)) => format!("(system.main.murmur3_32({name}) & 2147483647) % {buckets}"),
        _ => {
            let table = &definition.table;
            return Err(Error::Lake(format!("table {table} has the unknown partition transform '{}'", key.transform)));
        }
    };
    Ok(format!("CAST({value} AS VARCHAR)"))
}

/// A row of NULLs for the keys to be tried on.
fn nulls(definition: &Definition) -> Result<String> {
    let mut columns = Vec::new();
    for column in &definition.columns {
        columns.push(format!(
            "{} AS {}",
            projection::cast("NULL", column, Purpose::Read)?,
            sql::identifier(&column.name)
        ));
    }
    Ok(format!("(SELECT {})", columns.join(", ")))
}

/// The table's sort keys, each inside the functions that stand for its collation, such as `lower` for NOCASE.
///
/// A collation can come from a macro or a setting, and only the plan of an ORDER BY names it.
pub fn with_collations(connection: &Connection, definition: &Definition) -> Result<Vec<SortKey>> {
    let nulls = nulls(definition)?;
    let mut keys = definition.sort.clone();
    for key in &mut keys {
        // Without the `unnest`, the key would be a constant, and the sort would be left out.
        let source = format!("SELECT unnest([k, k]) AS k FROM (SELECT {} AS k FROM {nulls})", expression(key));
        let sql = format!("EXPLAIN (FORMAT json) SELECT k FROM ({source}) ORDER BY k");
        let plans = connection.query(&sql, &[], |row| row.get::<String>("explain_value"))?;
        let plans = plans.concat();
        let Some((_, order_by)) = plans.rsplit_once(r#""Order By": ""#) else {
            return Err(Error::Internal(format!("DuckDB's plan for the sort key {} has no sort", key.expression)));
        };
        let functions: Vec<&str> = order_by.split('(').take_while(|name| is_of_a_collation(name)).collect();
        for function in functions.into_iter().rev() {
            key.expression = format!("system.main.{function}({}::VARCHAR)", expression(key));
        }
    }
    Ok(keys)
}

fn is_of_a_collation(function: &str) -> bool {
    let is_of_icu = function.starts_with("icu_collate_") || function.starts_with("collate_");
    is_of_icu || ["lower", "strip_accents", "nfc_normalize"].contains(&function)
}

/// Adds the lake's macros to those of the default database, but only where the keys need them: DuckLake then opens a
/// connection of its own, which a background compactor must take for a user's.
pub fn find_macros(connection: &Connection, definition: &Definition) -> Result<()> {
    if definition.sort.is_empty() {
        return Ok(());
    }
    let trial = format!("DESCRIBE SELECT {} FROM {}", sort_key(&definition.sort), nulls(definition)?);
    if connection.execute(&trial, &[]).is_ok() {
        return Ok(());
    }
    let default = connection.query("SELECT current_database() AS name", &[], |row| row.get::<String>("name"))?.concat();
    let lake = sql::identifier(&definition.lake);
    let path =
        format!("{lake}.{},{lake}.main,{}.main", sql::identifier(&definition.table.schema), sql::identifier(&default));
    // A lake that is attached as a plain database has no macros.
    let _ = connection.execute(&format!("SET SESSION search_path = {}", sql::text(&path)), &[]);
    Ok(())
}

/// Whether the rows, file after file, follow a `sort_key`, as those of a stream often do.
pub fn is_in_order(engine: &Engine, inputs: &[ShapedFile], sort_key: &str) -> Result<bool> {
    let definition = &engine.task.definition;
    let mut highest = Vec::new();
    let mut in_order = true;
    for sequence in scan::sequences(inputs) {
        let rows: u64 = sequence.iter().map(|input| input.file.rows).sum();
        let mut scan = Scan::new(engine.connect()?);
        find_macros(&scan.connection, definition)?;
        let source =
            scan.query(sequence, Selected { by_id: &[], purpose: Purpose::Read, by_name: &definition.columns })?;
        // The first and the last row, and those that are out of order. A third row settles it.
        let sql = format!(
            "SELECT k, coalesce(k < lag(k) OVER () OR o <> lag(o) OVER () + 1, o <> 0) AS astray
             FROM (SELECT {sort_key} AS k, {ORIGIN} AS o FROM ({source}))
             QUALIFY astray OR o IN (0, {rows} - 1) LIMIT 3"
        );
        engine.run(&scan.connection, &sql, sequence, |row: Row| {
            let key = row.get::<&[u8]>("k")?.to_vec();
            let is_astray: bool = row.get("astray")?;
            in_order &= !is_astray && key >= highest;
            highest = key;
            Ok(())
        })?;
        if !in_order {
            break;
        }
    }
    Ok(in_order)
}
