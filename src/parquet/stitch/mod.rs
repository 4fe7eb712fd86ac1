//! Builds a chunk from other chunks, and decodes no more of them than it must.

mod allowed;
mod builder;
mod check;
mod stretch;
mod trust;

pub use allowed::Allowed;
pub use builder::ChunkBuilder;
pub use trust::Trust;
