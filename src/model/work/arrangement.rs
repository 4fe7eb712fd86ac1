//! Which rows go to which output, and in which order.

use serde::{Deserialize, Serialize};

use crate::model::FieldId;

/// Under each arrangement, the next output begins before one would pass the task's target size.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Arrangement {
    /// The rows follow the table's sort keys. Without any, the inputs are joined end to end.
    #[default]
    TableOrder,
    /// The outputs tile the space of these keys, so that a filter on any one of them skips most outputs. With a
    /// single key, that is an ascending sort.
    Cluster(Vec<ClusterKey>),
    /// Each row goes to its partition under today's partition spec, and follows the table's sort keys there.
    Route,
}

/// A column that rows are clustered by.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterKey {
    /// A top-level column.
    pub field: FieldId,
    /// The share of the partition's rows that lie within the inputs' bounds on this key: 1 where the inputs span the
    /// whole key. A key is cut in proportion to it, so that a part of a partition gets tiles of the same shape.
    pub extent: f64,
}
