//! Makes the chunks of a row group, each in the cheapest way: it is copied, stitched or recoded.

mod advice;
mod buffers;
mod join;
mod picked;
mod row_group;
mod savings;

pub use advice::Advice;
pub use buffers::Buffers;
pub use join::{Joiner, STITCHED_ROWS};
pub use picked::encode_picked;
pub use row_group::{BytesByMethod, RowGroup};
