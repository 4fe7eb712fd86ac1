//! How a partition's rows lie in its files, and what rewriting some of them would gain.
//!
//! `coverage` measures the files, `overlap_set` forecasts, and `plan` chooses among the sets that history allows.

mod coverage;
mod goal;
mod overlap_set;
mod plan;

pub use coverage::Coverage;
pub use goal::{Layout, Majors};
pub use overlap_set::{OverlapSet, bytes_when_arranged, cut_to_step, steps_after};
pub use plan::{MeasuredPartition, plan_layout};
