//! Reads each live file's statistics on chosen fields.

use foldhash::HashMap;

use crate::catalog::connect::{Catalog, table_list};
use crate::host::Value;
use crate::model::{Cancel, FieldId, FileId, Result, TableId};

/// Field ids are below this, so a table's id and a field's make one number.
const FIELDS_IN_A_TABLE: i64 = 1 << 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TableField {
    pub table: TableId,
    pub field: FieldId,
}

/// A row of `ducklake_file_column_stats`. What the file's writer did not record is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredBounds {
    pub min: Option<String>,
    pub max: Option<String>,
    pub values: Option<u64>,
    pub nulls: Option<u64>,
    pub has_nan: Option<bool>,
}

#[derive(Clone, Debug, Default)]
pub struct FileBounds(HashMap<(FileId, FieldId), StoredBounds>);

impl FileBounds {
    /// `None` where the file has no statistics on the field, as when it is older than the field.
    pub fn get(&self, file: FileId, field: FieldId) -> Option<&StoredBounds> {
        self.0.get(&(file, field))
    }
}

impl Catalog {
    /// One query, for any number of tables and fields.
    pub fn file_bounds(&self, fields: &[TableField], cancel: &Cancel) -> Result<FileBounds> {
        if fields.is_empty() {
            return Ok(FileBounds::default());
        }
        // The two plain lists let the database use an index, and the third leaves only the wanted pairs.
        let sql = "SELECT data_file_id, column_id, min_value, max_value, value_count, null_count, contains_nan
                   FROM {lake}.ducklake_file_column_stats
                   WHERE table_id IN $1 AND column_id IN $2 AND table_id * $3 + column_id IN $4";
        let tables = table_list(fields.iter().map(|wanted| wanted.table));
        let columns = fields.iter().map(|wanted| wanted.field.0.into()).collect();
        let pairs = fields.iter().map(|wanted| (wanted.table.0 * FIELDS_IN_A_TABLE + wanted.field.0).into()).collect();
        let parameters = [tables, Value::List(columns), FIELDS_IN_A_TABLE.into(), Value::List(pairs)];
        self.patiently(cancel, |_| {
            let mut found = HashMap::default();
            self.for_each(sql, &parameters, |row| {
                let bounds = StoredBounds {
                    min: row.get("min_value")?,
                    max: row.get("max_value")?,
                    values: count(row.get("value_count")?),
                    nulls: count(row.get("null_count")?),
                    has_nan: row.get("contains_nan")?,
                };
                found.insert((row.get("data_file_id")?, row.get("column_id")?), bounds);
                Ok(())
            })?;
            Ok(FileBounds(found))
        })
    }
}

/// A negative count is unknown: one file's damaged statistics must not fail the plans of all tables.
fn count(stored: Option<i64>) -> Option<u64> {
    u64::try_from(stored?).ok()
}
