//! Reading DuckLake's tables.

pub(super) mod files;
mod handover;
mod listing;
pub(super) mod tables;

pub use listing::{Listing, PartitionFiles};
pub use tables::Scope;
