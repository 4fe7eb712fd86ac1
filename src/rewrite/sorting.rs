//! How DuckDB sorts a task's rows. It has no memory limit for one query, so a sort that must keep to a lower limit
//! than the database's runs in a database of its own, by a key that the lake's has computed.

use std::path::Path;

use super::projection::{self, Purpose};
use super::scan::{self, ORIGIN, Scan, Shaped};
use super::{Context, Limits};
use crate::host::{Connection, Row};
use crate::model::size::{self, MIB};
use crate::model::{Definition, Error, Result, SortKey, sql};

/// With less, DuckDB cannot write a row group.
const LEAST_MEMORY: u64 = 64 * MIB;
const MEMORY_PER_THREAD: u64 = 256 * MIB;

fn direction(key: &SortKey) -> String {
    format!("{} NULLS {}", if key.descending { "DESC" } else { "ASC" }, if key.nulls_first { "FIRST" } else { "LAST" })
}

/// What follows ORDER BY. Equal rows keep their order.
pub fn order(keys: &[SortKey]) -> String {
    keys.iter().map(|key| format!("({}\n) {}, ", key.expression, direction(key))).collect::<String>() + ORIGIN
}

/// A blob that sorts as the keys do, and then by `last`.
pub fn key(keys: &[SortKey], last: &str) -> String {
    let parts: String = keys.iter().map(|key| format!("({}\n), '{}', ", key.expression, direction(key))).collect();
    format!("system.main.create_sort_key({parts}{last}, 'ASC NULLS LAST')")
}

/// `key` knows no collations.
fn has_key(definition: &Definition) -> bool {
    !definition.sort.iter().any(|key| key.expression.to_lowercase().contains("collate"))
}

/// Whether the rows, file after file, are in order already, as those of a stream that is sorted by time are.
pub fn is_in_order(context: &Context, definition: &Definition, inputs: &[Shaped]) -> Result<bool> {
    if !has_key(definition) {
        return Ok(false);
    }
    let mut highest = Vec::new();
    for stretch in scan::stretches(inputs) {
        let Some(last) = stretch.iter().map(|input| input.file.rows).sum::<u64>().checked_sub(1) else { continue };
        let mut scan = Scan::of(context, &definition.table)?;
        find_macros(&scan.connection, definition)?;
        let (source, key) = (scan.query(stretch, &[], Purpose::Read, &definition.columns)?, key(&definition.sort, "0"));
        // The first and the last row, and those that are out of order. A third row settles it.
        let sql = format!(
            "SELECT k, coalesce(k < lag(k) OVER () OR o <> lag(o) OVER () + 1, o <> 0) AS astray
             FROM (SELECT {key} AS k, {ORIGIN} AS o FROM ({source})) QUALIFY astray OR o IN (0, {last}) LIMIT 3"
        );
        let read = |mut row: Row| Ok((row.next::<&[u8]>()?.to_vec(), row.next::<bool>()?));
        let rows = context
            .cores
            .run(|| scan.connection.interruptible(&context.cancel, || scan.connection.query(&sql, &[], read)));
        for (key, astray) in rows.map_err(|error| scan::blame(error, stretch))? {
            if astray || key < highest {
                return Ok(false);
            }
            highest = key;
        }
    }
    Ok(true)
}

/// Adds the lake's macros to those of the default database, but only where the keys need them: DuckLake then opens a
/// connection of its own, which a background compactor must take for a user's.
fn find_macros(connection: &Connection, definition: &Definition) -> Result<()> {
    let columns: String = definition
        .columns
        .iter()
        .map(|column| {
            Ok(format!(
                "{} AS {}, ",
                projection::from_text("NULL", column, Purpose::Read)?,
                sql::identifier(&column.name)
            ))
        })
        .collect::<Result<_>>()?;
    let trial = format!("DESCRIBE FROM (SELECT {columns}0 AS {ORIGIN}) ORDER BY {}", order(&definition.sort));
    if connection.execute(&trial, &[]).is_err() {
        let default = connection.query("SELECT current_database()", &[], |mut row| row.next::<String>())?.concat();
        let places = [(&definition.lake, &*definition.table.schema), (&definition.lake, "main"), (&default, "main")];
        let path =
            places.map(|(database, schema)| format!("{}.{}", sql::identifier(database), sql::identifier(schema)));
        // A lake that is attached as a plain database has no macros.
        let _ = connection.execute(&format!("SET SESSION search_path = {}", sql::text(&path.join(","))), &[]);
    }
    Ok(())
}

/// Readies a connection to sort the table's rows.
pub fn prepare(connection: &Connection, definition: &Definition) -> Result<()> {
    find_macros(connection, definition)?;
    if definition.table.is_encrypted() && connection.setting("temp_file_encryption")? != "true" {
        connection.execute("SET GLOBAL temp_file_encryption = true", &[]).map_err(|error| {
            Error::Lake(format!(
                "sorting an encrypted table needs temp_file_encryption, which cannot be turned on now: {error}"
            ))
        })?;
    }
    Ok(())
}

type Settings = [(&'static str, String); 4];

/// The databases of our own that these rows should be tried in, each with twice the memory of the one before.
/// There are none for an encrypted table, as they lack its cipher.
pub fn databases(context: &Context, definition: &Definition, inputs: &[Shaped]) -> Result<Vec<Settings>> {
    let Limits { threads, memory } = context.limits;
    let decoded = |Shaped { file, shape }: &Shaped| {
        4 * file.stored.size + 32 * file.rows * (shape.schema.num_columns() as u64 + 3)
    };
    if definition.table.is_encrypted()
        || !has_key(definition)
        || inputs.iter().map(decoded).sum::<u64>() <= memory / threads as u64
    {
        return Ok(Vec::new());
    }
    let connection = context.storage.connect()?;
    let spill = connection.setting("temp_directory")?;
    let shared = size::parse(&connection.setting("memory_limit")?).unwrap_or(u64::MAX);
    if spill.is_empty() || shared <= memory {
        return Ok(Vec::new());
    }
    // DuckDB makes and removes one level of folders.
    let separator = if Path::new(&spill).is_dir() { '/' } else { '-' };
    let spill = format!("{}{separator}{}", spill.trim_end_matches('/'), uuid::Uuid::now_v7().simple());
    let first = (memory - memory / 4).max(LEAST_MEMORY);
    let settings = |memory: u64| {
        [
            ("memory_limit", format!("{memory}B")),
            ("threads", (first / MEMORY_PER_THREAD).clamp(1, threads as u64).to_string()),
            ("temp_directory", spill.clone()),
            ("autoinstall_known_extensions", "false".into()),
        ]
    };
    let memories = std::iter::successors(Some(first), |memory| memory.checked_mul(2));
    Ok(memories.take_while(|&memory| memory < shared).map(settings).collect())
}
