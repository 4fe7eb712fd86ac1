//! What upkeep and checks ask of the catalog.

mod bounds;
mod corrections;
mod expiry;
mod files;
mod indexes;
mod inlined;
mod integrity;
mod options;
mod schedule;
mod snapshots;
mod storage;

pub use bounds::{ColumnBounds, ColumnEvidence, FileEvidence, Tightening};
pub use corrections::{Correction, MOST_CORRECTIONS};
pub use expiry::{ExpiryBatch, FreedFile, Unused, UnusedKind};
pub use files::{CatalogFile, EndedFiles, FileRow};
pub use indexes::MissingIndex;
pub use inlined::Inlined;
pub use integrity::{DanglingRows, Removal};
pub use schedule::ScheduledFile;
pub use snapshots::Expirable;
pub use storage::{HeldFiles, Holder};
