//! How DuckDB sorts a task's rows. It has no memory limit for one query, so a sort that must keep to a lower limit
//! than the database's runs in a database of its own, by a key that the lake's has computed.

use std::path::Path;

use super::scan::Shaped;
use super::sort_keys::{find_macros, is_collated};
use super::{Context, Limits};
use crate::host::Connection;
use crate::model::size::{self, MIB};
use crate::model::{Definition, Error, Result};

/// With less, DuckDB cannot write a row group.
const LEAST_MEMORY: u64 = 64 * MIB;
const MEMORY_PER_THREAD: u64 = 256 * MIB;

/// Readies a connection to sort the table's rows.
pub fn prepare(connection: &Connection, definition: &Definition) -> Result<()> {
    find_macros(connection, definition)?;
    if definition.table.is_encrypted() && connection.setting("temp_file_encryption")? != true.into() {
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
pub fn databases(
    context: &Context,
    connection: &Connection,
    definition: &Definition,
    inputs: &[Shaped],
) -> Result<Vec<Settings>> {
    let Limits { threads, memory } = context.limits;
    let decoded = |Shaped { file, shape }: &Shaped| {
        4 * file.stored.size + 32 * file.rows * (shape.schema.num_columns() as u64 + 3)
    };
    if definition.table.is_encrypted()
        || inputs.iter().map(decoded).sum::<u64>() <= memory / threads as u64
        || is_collated(connection, definition)?
    {
        return Ok(Vec::new());
    }
    let spill = connection.text_setting("temp_directory")?;
    let shared = size::parse(&connection.text_setting("memory_limit")?).unwrap_or(u64::MAX);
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
