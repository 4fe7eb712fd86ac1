//! The compare-and-swap that puts outputs in their inputs' place.

mod outputs;
mod removal;
mod replaced;
mod snapshots;
mod transaction;

pub use transaction::{Batch, Change, Commit, Verdict};
