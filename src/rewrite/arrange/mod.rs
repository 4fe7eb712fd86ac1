//! Which rows go to which output, and in which order.
//!
//! Rows either keep their order (`concatenate`), or are sorted by a key. Clustering and repartitioning are sorts too,
//! whose key begins with the number of a *section*: a slab of the keys' space, or a partition. No output has rows of
//! two sections. A sort takes four steps:
//!
//! 1. `key_scan` reads only the keys, in *blocks* of about a row group, and samples them.
//! 2. `sort_plan` finds the blocks that can pass as they are, and divides the keys of the others into *slices*.
//! 3. Those blocks are decoded, and their rows wait in the `spill_buffer`, by slice.
//! 4. Each `slice` is sorted in memory, as soon as no further block can hold a row of it.

mod concatenate;
mod decoded_rows;
mod key_bytes;
mod key_order;
mod key_scan;
mod order;
mod row_keys;
mod slice;
mod sort;
mod sort_plan;
mod spill_buffer;
mod tiles;

pub use concatenate::{Concatenation, RowSource};
pub use decoded_rows::DecodedRows;
pub use order::{Grouping, OrderColumn, Placement, RowOrder, Section, Start, TileKey};
pub use slice::SortedSlice;
pub use sort::{NextRows, Sort};
pub use spill_buffer::SpillBuffer;
