//! A column or a nested field, and its versions in the catalog.

use serde::{Deserialize, Serialize};

use crate::model::{ColumnType, FieldId, SnapshotId, sql};

/// A column or a nested field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub id: FieldId,
    pub name: String,
    pub kind: ColumnType,
    /// What a file without the field shows, as text.
    pub default: Option<String>,
    pub children: Vec<Column>,
}

/// Parquet counts an interval's milliseconds in 32 bits.
pub const LONGEST_HOURS: u64 = 1192;

impl Column {
    /// The column of exactly that name, else one whose name differs only in case.
    pub fn named<'a>(columns: &'a [Self], name: &str) -> Option<&'a Self> {
        let lower = name.to_lowercase();
        let exact = columns.iter().find(|column| column.name == name);
        exact.or_else(|| columns.iter().find(|column| column.name.to_lowercase() == lower))
    }

    /// The column that a user means, who may have quoted its name.
    pub fn typed_as<'a>(columns: &'a [Self], name: &str) -> Option<&'a Self> {
        Self::named(columns, name).or_else(|| Self::named(columns, &sql::unquoted(name.trim())))
    }

    /// Whether this version of a field may read a stored value otherwise than a cast from the `earlier` version would.
    /// The default 0.1 is one number as a DOUBLE, and another as a FLOAT that is then cast.
    pub(super) fn reads_otherwise_than(&self, earlier: &Self) -> bool {
        let is_integer = |column: &Self| matches!(column.kind, ColumnType::Integer { .. });
        let cast_is_exact =
            self.kind == earlier.kind || earlier.kind == ColumnType::Null || (is_integer(self) && is_integer(earlier));
        self.default != earlier.default || !cast_is_exact
    }

    /// Whether these are the table's columns, but for fields that are left uncast: see `casts_by_zone_to`.
    pub fn all_stand_for(written: &[Self], table: &[Self]) -> bool {
        let stands_for = |(written, table): (&Self, &Self)| {
            (written.id, &written.name, &written.default) == (table.id, &table.name, &table.default)
                && (written.kind == table.kind || written.kind.casts_by_zone_to(&table.kind))
                && Self::all_stand_for(&written.children, &table.children)
        };
        written.len() == table.len() && written.iter().zip(table).all(stands_for)
    }

    /// Parquet holds times only in UTC and before 24:00, and intervals only of whole milliseconds, without a sign.
    pub(super) fn default_can_be_written(&self) -> bool {
        match (&self.kind, self.default.as_deref()) {
            (ColumnType::TimeTz, Some(time)) => time.ends_with("+00") && !time.starts_with("24"),
            (ColumnType::Interval, Some(interval)) => {
                let decimals = interval.split_once('.').map_or(0, |(_, fraction)| fraction.len());
                !interval.contains('-') && decimals <= 3 && hours_of(interval).unwrap_or(0) <= LONGEST_HOURS
            }
            _ => true,
        }
    }
}

/// The 30 of `2 days 30:00:00`.
fn hours_of(interval: &str) -> Option<u64> {
    let time = interval.rsplit(' ').next()?;
    let (hours, _) = time.split_once(':')?;
    hours.parse().ok()
}

/// A row of `ducklake_column`. A rename or a change of type ends one version and begins another.
#[derive(Clone, Debug)]
pub struct ColumnVersion {
    /// Without its children.
    pub column: Column,
    pub parent: Option<FieldId>,
    pub begin: SnapshotId,
    pub end: Option<SnapshotId>,
}
