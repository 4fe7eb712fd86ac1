//! A table's sort keys as SQL, and whether rows follow them.

use super::Context;
use super::projection::{self, Purpose};
use super::scan::{self, ORIGIN, Scan, Shaped};
use crate::host::{Connection, Row};
use crate::model::{Definition, Result, SortKey, sql};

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

/// A row of NULLs for the keys to be tried on.
fn nulls(definition: &Definition) -> Result<String> {
    let mut columns = String::new();
    for column in &definition.columns {
        let null = projection::from_text("NULL", column, Purpose::Read)?;
        columns += &format!("{null} AS {}, ", sql::identifier(&column.name));
    }
    Ok(format!("(SELECT {columns}0 AS {ORIGIN})"))
}

/// Whether text is sorted otherwise than by its bytes, which `key` knows nothing of. A collation can come from a
/// macro or a setting, so this lends each key's type to two comparisons. They fail where that is not text.
pub fn is_collated(connection: &Connection, definition: &Definition) -> Result<bool> {
    let nulls = nulls(definition)?;
    Ok(definition.sort.iter().any(|SortKey { expression, .. }| {
        let sql = format!(
            "SELECT if(false, k, 'a') < 'B' OR if(false, k, 'é') < 'f' FROM (SELECT ({expression}
) AS k FROM {nulls})"
        );
        connection.query(&sql, &[], |mut row| row.next()) == Ok(vec![true])
    }))
}

/// Whether the rows, file after file, are in order already, as those of a stream that is sorted by time are.
pub fn is_in_order(context: &Context, definition: &Definition, inputs: &[Shaped]) -> Result<bool> {
    let mut highest = Vec::new();
    for stretch in scan::stretches(inputs) {
        let Some(last) = stretch.iter().map(|input| input.file.rows).sum::<u64>().checked_sub(1) else { continue };
        let mut scan = Scan::of(context, &definition.table)?;
        find_macros(&scan.connection, definition)?;
        if is_collated(&scan.connection, definition)? {
            return Ok(false);
        }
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
pub fn find_macros(connection: &Connection, definition: &Definition) -> Result<()> {
    let trial = format!("DESCRIBE FROM {} ORDER BY {}", nulls(definition)?, order(&definition.sort));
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
