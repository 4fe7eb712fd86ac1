//! Files in, files out. Nothing here touches the catalog.

mod arrange;
mod attempts;
mod build;
mod columns;
mod encode;
mod engine;
mod input;
mod inspect;
mod limits;
mod output;
mod pipeline;
mod rewriter;

pub use encode::STITCHED_ROWS;
pub use engine::{InlinedQuery, why_not_written};
pub use inspect::{Inspection, TrueStatistics};
pub use limits::Limits;
pub use pipeline::{Execution, OnWrite, SAMPLE_BYTES};
pub use rewriter::Rewriter;
