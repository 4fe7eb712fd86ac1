//! Has DuckDB copy inlined rows from the catalog into a staged file, which then is an input like any other.

use super::projection::{Purpose, cast, changed_by_parquet};
use super::scan::{ROW_ID, SNAPSHOT, name_of};
use super::stage::{copy_statement, without_shredding};
use crate::host::Connection;
use crate::model::{Column, ColumnType, DataFile, FieldId, Result, SnapshotId, StoredFile, Table, Unit, sql};
use crate::rewrite::columns::WriteSettings;
use crate::rewrite::input::{Files, Reader};
use crate::storage::StagingFolder;

/// DuckDB holds whole row groups in memory, outside the call's limit. Those of this size are still stitched.
const ROW_GROUP_ROWS: u64 = 16_384;

const WRITE: Purpose = Purpose::Write { doubles: &[] };

/// Inlined rows, and the way to read them.
pub struct InlinedQuery<'a> {
    pub table: &'a Table,
    pub connection: &'a Connection,
    /// It gives each row's id, its snapshot, and then for each of `columns` a value that casts to the column's type.
    pub query: &'a str,
    pub columns: &'a [Column],
}

/// Why no row with these columns can be written, if none can.
pub fn why_not_written(columns: &[Column]) -> Option<String> {
    columns.iter().find_map(|column| cast("NULL", column, WRITE).err()).map(|error| error.to_string())
}

/// Leaves out the rows with a value that Parquet would change.
pub fn stage_inlined_rows(files: &Files, rows: &InlinedQuery, folder: &StagingFolder) -> Result<DataFile> {
    let mut names = vec![ROW_ID.to_string(), SNAPSHOT.to_string()];
    let mut selected = vec![format!("{ROW_ID}::BIGINT AS {ROW_ID}"), format!("{SNAPSHOT}::BIGINT AS {SNAPSHOT}")];
    let mut ids = vec![format!("{ROW_ID}: {}", FieldId::ROW_ID), format!("{SNAPSHOT}: {}", FieldId::SNAPSHOT_ID)];
    let mut conditions = vec!["true".to_string()];
    for column in rows.columns {
        let name = name_of(column.id);
        selected.push(format!("{} AS {name}", cast(&name, column, WRITE)?));
        ids.push(format!("{name}: {}", field_ids(column)));
        conditions
            .extend(is_changed(&cast(&name, column, Purpose::Read)?, column).map(|is| format!("({is}) IS NOT TRUE")));
        names.push(name);
    }
    let query = format!(
        "SELECT {} FROM ({}) inlined({}) WHERE {}",
        selected.join(", "),
        rows.query,
        names.join(", "),
        conditions.join(" AND ")
    );
    let options = format!("FIELD_IDS {{{}}}{}", ids.join(", "), without_shredding(rows.columns));
    let mut settings = WriteSettings::of(rows.table)?;
    settings.row_group_rows = settings.row_group_rows.min(ROW_GROUP_ROWS);
    let path = folder.new_path();
    let (statement, key) = copy_statement(rows.connection, &query, &path, settings, &options)?;
    rows.connection.interruptible(&files.cancel, || rows.connection.execute(&statement, &[]))?;
    describe(files, StoredFile { size: files.storage.size(&path)?, path, footer_size: 0, key })
}

/// A column's entry in COPY's `FIELD_IDS`.
fn field_ids(column: &Column) -> String {
    let mut entries = vec![format!("__duckdb_field_id: {}", column.id)];
    for (position, child) in column.children.iter().enumerate() {
        let name = match (&column.kind, position) {
            (ColumnType::List, _) => "element",
            (ColumnType::Map, 0) => "key",
            (ColumnType::Map, _) => "value",
            _ => &child.name,
        };
        entries.push(format!("{}: {}", sql::identifier(name), field_ids(child)));
    }
    format!("{{{}}}", entries.join(", "))
}

/// A condition that holds where a value, or one inside it, would read otherwise from a file. `None` is never.
fn is_changed(value: &str, column: &Column) -> Option<String> {
    let in_any = |list: String, child: &Column| {
        let item = format!("v{}", child.id);
        Some(format!("len(list_filter({list}, lambda {item}: {})) > 0", is_changed(&item, child)?))
    };
    let overflows = |kind: &str| Some(format!("{value} IS NOT NULL AND TRY_CAST({value} AS {kind}) IS NULL"));
    let inside: Vec<Option<String>> = match (&column.kind, &column.children[..]) {
        (ColumnType::Integer { bits: 128, .. }, _) => return overflows("DECIMAL(38, 0)"),
        (ColumnType::Timestamp(Unit::Seconds), _) => return overflows("TIMESTAMP"),
        (ColumnType::Variant, _) => {
            return Some(format!(
                "{value} IS NOT NULL AND TRY(system.main.variant_to_parquet_variant({value})) IS NULL"
            ));
        }
        (ColumnType::List, [item]) => vec![in_any(value.into(), item)],
        (ColumnType::Map, [key, item]) => {
            vec![in_any(format!("map_keys({value})"), key), in_any(format!("map_values({value})"), item)]
        }
        (ColumnType::Struct, fields) => {
            let in_field = |(number, field)| is_changed(&format!("struct_extract_at({value}, {number})"), field);
            (1..).zip(fields).map(in_field).collect()
        }
        (kind, _) => return changed_by_parquet(value, kind).map(|(condition, _)| condition),
    };
    inside.into_iter().flatten().reduce(|one, other| format!("({one}) OR ({other})"))
}

/// The staged file as the catalog would list it.
fn describe(files: &Files, stored: StoredFile) -> Result<DataFile> {
    const SNAPSHOT_LEAF: usize = 1;
    let reader = Reader::open_footer(files, &stored)?;
    let mut file = DataFile { begin: SnapshotId(i64::MAX), is_dated: true, ..DataFile::default() };
    for row_group in 0..reader.metadata.num_row_groups() {
        for snapshot in reader.integers(row_group, SNAPSHOT_LEAF)? {
            file.rows += 1;
            file.begin = file.begin.min(SnapshotId(snapshot));
            file.last = file.last.max(SnapshotId(snapshot));
        }
    }
    let footer_size = reader.footer_size;
    Ok(DataFile { stored: StoredFile { footer_size, ..stored }, ..file })
}
