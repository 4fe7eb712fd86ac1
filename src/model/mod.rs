//! Plain data that every other module shares. Nothing here does I/O.

mod cancel;
mod candidate;
mod column_type;
mod error;
mod file;
mod ids;
mod partition_filter;
mod policy_settings;
mod progress;
mod request;
mod schema;
mod secrets;
pub mod size;
pub mod span;
pub mod sql;
mod table;
mod task;
mod time;

pub use cancel::Cancel;
pub use candidate::{Candidate, Group, Kind, Plan, Reason};
pub use column_type::{ColumnType, Unit};
pub use error::{Error, Result};
pub use file::{DataFile, Delete, DeleteFile, Deletes, Key, MappedName, StoredFile, is_remote};
pub use ids::{FieldId, FileId, RequestId, SnapshotId, TableId};
pub use partition_filter::PartitionFilter;
pub use policy_settings::{PolicyName, PolicySettings, Tier};
pub use progress::Progress;
pub use request::{Claim, Queue, Request, State, Totals, Work};
pub use schema::{Column, ColumnVersion, LONGEST_HOURS, SchemaHistory};
pub use table::{Definition, Partition, SortKey, Table};
pub use task::{Method, NewDeleteFile, Outcome, Output, Rewritten, Statistics, Status, Task};
pub use time::Timestamp;
