//! An order of rows, in terms of flat columns whose stored values compare as DuckDB compares them, and where in that
//! order an output may begin.

use crate::model::{ColumnType, FieldId, Partition, PartitionSpec};
use crate::parquet::Order;
use crate::rewrite::columns::types;

/// Rows follow their section, then the keys, and then the order that they had.
#[derive(Clone, Debug, PartialEq)]
pub struct RowOrder {
    pub grouping: Grouping,
    pub keys: Vec<OrderColumn>,
}

/// How rows are divided into sections.
#[derive(Clone, Debug, PartialEq)]
pub enum Grouping {
    /// All rows are of one section.
    Single,
    /// By slabs of the space of these keys. The last is not cut: the rows of a slab are sorted by it.
    Tiles(Vec<TileKey>),
    /// By partition. `values` are text columns, one for each key of the spec.
    Partitions { spec: PartitionSpec, values: Vec<FieldId> },
}

/// One column of a sort's key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OrderColumn {
    pub field: FieldId,
    pub descending: bool,
    pub nulls_first: bool,
}

/// One key of a clustering.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TileKey {
    pub field: FieldId,
    /// See `ClusterKey`.
    pub extent: f64,
}

impl OrderColumn {
    pub fn ascending(field: FieldId) -> Self {
        Self { field, descending: false, nulls_first: false }
    }

    /// Whether a column of this type can be a key as it is. For any other, the engine computes one.
    pub fn can_be(kind: &ColumnType) -> bool {
        types::order(kind) != Order::None
    }
}

impl RowOrder {
    pub fn by(keys: Vec<OrderColumn>) -> Self {
        Self { grouping: Grouping::Single, keys }
    }

    /// Within a slab the last key leads, and the others order the rows that share a value of it.
    pub fn tiled(keys: Vec<TileKey>) -> Self {
        let sorted_by = keys.iter().rev().map(|key| OrderColumn::ascending(key.field)).collect();
        let grouping = if keys.len() > 1 { Grouping::Tiles(keys) } else { Grouping::Single };
        Self { grouping, keys: sorted_by }
    }

    pub fn is_one_section(&self) -> bool {
        self.grouping == Grouping::Single
    }

    /// Whether no row moves.
    pub fn is_as_inserted(&self) -> bool {
        self.is_one_section() && self.keys.is_empty()
    }
}

/// Rows that share no output with any others.
#[derive(Clone, Debug)]
pub struct Section {
    pub partition: Partition,
    /// At most.
    pub rows: u64,
}

/// What the writer must know of a row group, to decide whether it begins a new file.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Placement {
    /// The section's number.
    pub section: usize,
    pub start: Start,
}

/// Where a row group begins. Two files that share a value of the leading key both have to be read for it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Start {
    /// The next row group may begin a file as well as this one.
    #[default]
    Anywhere,
    /// With a value that has about so many rows, and fills several row groups.
    LongValue { rows: u64 },
    /// Within the value that the row group before it ended with.
    MidValue,
}
