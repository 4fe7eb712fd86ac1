//! Column chunks, their statistics, and the parts of one that is being written.

mod assembly;
mod bloom;
mod bounds;
mod chunk;
mod geometry;
mod page_map;
mod summary;

pub use assembly::Assembly;
pub use bloom::bloom_filter;
pub use bounds::{Bounds, LONGEST_BOUND};
pub use chunk::{Chunk, Rows};
pub use page_map::PageMap;
pub use summary::Summary;
