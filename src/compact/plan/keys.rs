//! The columns that a table's files are laid out by: those of `cluster_by`, or else its sort keys.

use super::planning::Subject;
use super::time_zones;
use crate::catalog::{Listing, TableField};
use crate::model::{Column, ColumnType, Error, FieldId, Result, sql};

#[derive(Clone, Debug, PartialEq)]
pub struct KeyColumn {
    pub field: FieldId,
    pub kind: ColumnType,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Keys {
    /// Of sort keys, those before the first that is no plain column.
    pub columns: Vec<KeyColumn>,
    /// Whether the columns count alike. Otherwise each only orders the rows that the ones before it leave equal.
    pub are_alike: bool,
    /// Whether a sort key follows that is an expression, and so has no bounds.
    pub end_in_expression: bool,
}

/// The fields whose bounds `plan_table` needs.
pub fn key_fields(listing: &Listing, subject: &Subject) -> Vec<TableField> {
    let Some(layout) = subject.policy.layout() else { return Keys::default().fields(listing) };
    // `plan_table` reports keys that are wrong.
    Keys::of(listing, layout.cluster_by.as_deref()).unwrap_or_default().fields(listing)
}

impl Keys {
    pub fn of(listing: &Listing, cluster_by: Option<&[String]>) -> Result<Self> {
        let sort_keys = Self::of_sort_order(listing);
        let Some(names) = cluster_by else { return Ok(sort_keys) };
        let mut columns = Vec::new();
        for name in names {
            let column = cluster_column(listing, name)?;
            if columns.contains(&column) {
                return Err(Error::argument("cluster_by", format!("it names the column '{name}' twice")));
            }
            columns.push(column);
        }
        if listing.definition.sort.is_empty() {
            return Ok(Self { columns, are_alike: true, end_in_expression: false });
        }
        // To sort a table is to cluster it by its first sort key.
        if columns.len() == 1 && sort_keys.columns.first() == columns.first() {
            return Ok(sort_keys);
        }
        let table = &listing.definition.table;
        let sorted_by: Vec<&str> = listing.definition.sort.iter().map(|key| key.expression.as_str()).collect();
        let problem = format!(
            "it contradicts the SORTED BY ({}) of {table}, which every merge follows; leave cluster_by out to order \
             the files by those keys, or first run ALTER TABLE {table} RESET SORTED BY",
            sorted_by.join(", ")
        );
        Err(Error::argument("cluster_by", problem))
    }

    fn of_sort_order(listing: &Listing) -> Self {
        let mut keys = Self::default();
        for key in &listing.definition.sort {
            let Some(column) = field_at(&listing.definition.columns, &sql::name_parts(key.expression.trim())) else {
                keys.end_in_expression = true;
                break;
            };
            keys.columns.push(KeyColumn { field: column.id, kind: column.kind.clone() });
        }
        keys
    }

    /// The fields whose bounds a plan by these keys needs.
    pub fn fields(&self, listing: &Listing) -> Vec<TableField> {
        let table = listing.definition.table.id;
        let fields = self.columns.iter().map(|column| column.field).chain(time_zones::fields(listing));
        fields.map(|field| TableField { table, field }).collect()
    }

    /// Tells files that were laid out for these keys and this target from all others. It stands in their names, so
    /// a change in how it is made would have every table laid out once more.
    pub fn checksum(&self, listing: &Listing, target: u64) -> u32 {
        let mut text = format!("{target}");
        for column in &self.columns {
            text += &format!(" {}", column.field);
        }
        for key in &listing.definition.sort {
            text += &format!(" {} {} {}", key.expression, key.descending, key.nulls_first);
        }
        crc32fast::hash(text.as_bytes())
    }
}

fn cluster_column(listing: &Listing, name: &str) -> Result<KeyColumn> {
    let table = &listing.definition.table;
    let columns = &listing.definition.columns;
    // A stored policy goes on working after its column has been renamed.
    let renamed = || {
        let field = listing.history.column_last_named(name)?;
        columns.iter().find(|column| column.id == field)
    };
    let found = Column::typed_as(columns, name).or_else(renamed);
    let Some(column) = found else {
        let known: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
        let problem = format!(
            "{table} has no column '{name}'; give a list of top-level columns, without expressions or directions, \
             from: {}",
            known.join(", ")
        );
        return Err(Error::argument("cluster_by", problem));
    };
    if !has_order(&column.kind) {
        let problem = format!(
            "the column '{name}' of {table} has the type {}, which has no order that lets a filter skip files; \
             choose a column of numbers, text, dates or times",
            column.kind.name()
        );
        return Err(Error::argument("cluster_by", problem));
    }
    Ok(KeyColumn { field: column.id, kind: column.kind.clone() })
}

fn has_order(kind: &ColumnType) -> bool {
    use ColumnType::{Geometry, List, Map, Null, Struct, Unknown, Variant};
    !matches!(kind, Struct | List | Map | Variant | Geometry | Null | Unknown(_))
}

/// A column, or a field of a struct.
fn field_at<'a>(columns: &'a [Column], path: &[String]) -> Option<&'a Column> {
    let (name, rest) = path.split_first()?;
    let column = Column::named(columns, name)?;
    if rest.is_empty() { Some(column) } else { field_at(&column.children, rest) }
}
