//! How DuckDB sorts a task's rows. It has no memory limit for one query, so a sort that must keep to a lower limit
//! than the database's runs in a database of its own, by a key that the lake's has computed.

use std::path::Path;

use super::scan::{ORIGIN, Shaped};
use super::{Context, Limits};
use crate::host::Connection;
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

/// A blob that sorts as `order` does.
pub fn key(keys: &[SortKey]) -> String {
    let parts: String = keys.iter().map(|key| format!("({}\n), '{}', ", key.expression, direction(key))).collect();
    format!("system.main.create_sort_key({parts}{ORIGIN}, 'ASC NULLS LAST')")
}

fn setting(connection: &Connection, name: &str) -> Result<String> {
    let sql = format!("SELECT current_setting({})::VARCHAR", sql::text(name));
    Ok(connection.query(&sql, &[], |mut row| row.next())?.pop().unwrap_or_default())
}

/// Readies a connection to evaluate the table's sort keys.
pub fn prepare(connection: &Connection, definition: &Definition) -> Result<()> {
    // So that sort keys find the lake's macros. A lake that is attached as a plain database has none.
    let _ = connection.execute(
        &format!("USE {}.{}", sql::identifier(&definition.lake), sql::identifier(&definition.table.schema)),
        &[],
    );
    if definition.table.is_encrypted() && setting(connection, "temp_file_encryption")? != "true" {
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
    if definition.table.is_encrypted() || inputs.iter().map(decoded).sum::<u64>() <= memory / threads as u64 {
        return Ok(Vec::new());
    }
    let connection = context.storage.connect()?;
    let spill = setting(&connection, "temp_directory")?;
    let shared = size::parse(&setting(&connection, "memory_limit")?).unwrap_or(u64::MAX);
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
