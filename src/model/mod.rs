//! Plain data that every other module shares. Nothing here does I/O.

mod candidate;
mod error;
mod ids;
pub mod size;
mod time;

pub use candidate::{Candidate, Group, Kind, Plan, Reason};
pub use error::{Error, Result};
pub use ids::{FieldId, FileId, SnapshotId, TableId};
pub use time::Timestamp;
