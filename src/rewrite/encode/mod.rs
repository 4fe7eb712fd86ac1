//! Makes the chunks of a row group, each in the cheapest way: it is copied, stitched or recoded.

mod buffers;
mod join;
mod picked;
mod recode_choice;
mod row_group;

pub use buffers::Buffers;
pub use join::{Joiner, STITCHED_ROWS};
pub use picked::encode_picked;
pub use recode_choice::RecodeChoices;
pub use row_group::{BytesByMethod, RowGroup};
