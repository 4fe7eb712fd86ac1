//! All SQL on a lake's catalog database.

mod attachment;
mod commit;
mod database;
mod files;
mod handover;
mod lake;
mod listing;
mod outputs;
mod own_tables;
mod policies;
mod queue;
mod removal;
mod replaced;
mod snapshots;
mod tables;

pub use attachment::Attachment;
pub use commit::{Batch, Change, Commit, Verdict};
pub use database::{Catalog, Dialect};
pub use lake::{Access, Lake, LakeName};
pub use listing::{Listing, PartitionFiles};
pub use policies::StoredPolicies;
pub use replaced::Freed;
pub use tables::Scope;
