//! What keeps a lake healthy beside compaction: flushing, expiring, removing files, and checking.

pub mod check;
pub mod cleanup;
mod driver;
pub mod expire;
mod expire_rows;
mod extent;
pub mod flush;
mod obstacles;
mod order;
pub mod orphans;
pub mod purge;
pub mod repair;
mod report;
mod rules;

pub use cleanup::freeable_bytes;
pub use driver::Upkeep;
pub use extent::Extent;
pub use report::{Done, Report, Step, StepStatus};
pub use rules::{Caller, Rules};
