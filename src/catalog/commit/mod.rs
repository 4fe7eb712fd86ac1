//! The compare-and-swap that puts outputs in their inputs' place.

mod batch;
mod check;
mod inputs;
mod outputs;
mod ownership;
mod removal;
mod replaced;
mod snapshots;
mod totals;
mod transaction;
mod writers;

pub use batch::{Batch, Change, Commit, Verdict};
pub use ownership::{FileNames, ListedInput};
pub(super) use totals::set_sizes;
pub use writers::{Pause, RecentDeletes, WriterCommit};
