//! Reading DuckLake's tables, for many of a lake's tables at a time.

mod activity;
mod bounds;
mod by_table;
mod columns;
mod deletes;
pub(super) mod files;
mod inlined_rows;
mod listing;
mod names;
mod partitions;
mod present;
mod retained;
mod schemas;
mod selection;
mod spelling;
pub(super) mod tables;

pub use activity::{Activity, Bookmark};
pub use bounds::{FileBounds, StoredBounds, TableField};
pub use inlined_rows::InlinedTable;
pub(super) use inlined_rows::copied_rows;
pub use listing::{Listing, PartitionFiles};
pub use names::Scope;
pub use present::InputsOf;
pub use selection::PartitionSelection;
