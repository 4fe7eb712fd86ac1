//! How far a chunk's footer is believed. A page can stay compressed only if its bounds are known without it.

use parquet::basic::{ColumnOrder, SortOrder};
use parquet::file::metadata::ParquetMetaData;

use crate::parquet::chunks::LONGEST_BOUND;
use crate::parquet::footer;
use crate::parquet::leaf::Leaf;
use crate::parquet::order::Order;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trust {
    /// All its statistics are taken over, and a count that disagrees with its pages is damage.
    Writer,
    /// Its bounds are taken over.
    Bounds,
    /// Every page that is kept is decoded too, and the bounds are those of the values. It need not be encoded again.
    Nothing,
}

impl Trust {
    /// Any writer's bounds count where the file declares their order, and the order is one that writers agree on.
    /// They differ on NaNs, and some have compared unsigned numbers and decimals wrongly.
    pub fn of(metadata: &ParquetMetaData, row_group: usize, column: usize, leaf: Leaf) -> Self {
        if footer::is_trusted(metadata) {
            return Self::Writer;
        }
        let declared = metadata.file_metadata().column_orders().and_then(|orders| orders.get(column));
        let is_agreed = matches!(
            (leaf.order, declared),
            (Order::Signed, Some(ColumnOrder::TYPE_DEFINED_ORDER(SortOrder::SIGNED)))
                | (Order::Bytes, Some(ColumnOrder::TYPE_DEFINED_ORDER(SortOrder::UNSIGNED)))
        );
        let Some(statistics) = metadata.row_group(row_group).column(column).statistics() else { return Self::Nothing };
        let is_usable = |bound: Option<&[u8]>| bound.is_some_and(|bound| bound.len() <= LONGEST_BOUND);
        let is_complete = is_usable(statistics.min_bytes_opt())
            && is_usable(statistics.max_bytes_opt())
            && statistics.null_count_opt().is_some()
            && !statistics.is_min_max_deprecated();
        if is_agreed && is_complete { Self::Bounds } else { Self::Nothing }
    }
}
