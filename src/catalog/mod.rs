//! All SQL on a lake's catalog database.

mod commit;
mod database;
mod files;
mod lake;
mod listing;
mod outputs;
mod own_tables;
mod policies;
mod removal;
mod snapshots;
mod tables;

pub use commit::{Batch, Change, Commit, Verdict};
pub use database::{Catalog, Dialect};
pub use lake::{Access, Lake, LakeName};
pub use listing::{Listing, PartitionFiles};
pub use policies::StoredPolicies;
pub use tables::Scope;
