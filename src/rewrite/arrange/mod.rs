//! Which rows go to which output, and in which order.
//!
//! Rows either keep their order (`concatenate`), or are sorted by a key. Clustering and repartitioning are sorts too,
//! whose key begins with the number of a *section*: a slab of the keys' space, or a partition. No output has rows of
//! two sections. A sort takes four steps:
//!
//! 1. `survey` reads only the keys, in *bundles* of about a row group, and samples them.
//! 2. `cuts` finds the bundles that can pass as they are, and divides the keys of the others into *slices*.
//! 3. Those bundles are decoded, and their rows wait on the `shelf`, by slice.
//! 4. Each `slice` is sorted in memory, as soon as no further bundle can hold a row of it.

mod concatenate;
mod cuts;
mod decoded_rows;
mod key_bytes;
mod order;
mod parked;
mod placement;
mod row_keys;
mod sharing;
mod shelf;
mod slice;
mod sort;
mod survey;
mod tiles;

pub use concatenate::{Concatenation, Gathering};
pub use decoded_rows::DecodedRows;
pub use order::{Grouping, OrderColumn, RowOrder, TileKey};
pub use placement::{Placement, Section, Start};
pub use shelf::Shelf;
pub use slice::SortedSlice;
pub use sort::{Portion, Sort};
