//! Files in, files out. Nothing here touches the catalog.

mod arrange;
mod attempts;
mod build;
mod columns;
mod encode;
mod engine;
mod execution;
mod input;
mod inspect;
mod limits;
mod output;
mod pipeline;
mod rewriter;
mod sample;

pub use encode::STITCHED_ROWS;
pub use engine::{InlinedQuery, why_not_written};
pub use execution::{Execution, OnWrite};
pub use inspect::Inspection;
pub use limits::Limits;
pub use rewriter::Rewriter;
pub use sample::SAMPLE_BYTES;
