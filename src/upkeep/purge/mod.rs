//! Erases deleted values. A purge flushes every inlined row and rewrites every file that has deletes, so that the
//! values are left only in files which expiry and clean-up then take. Last it narrows the tables' bounds.

pub mod bounds;
mod narrow;
pub mod records;
pub mod retained;
mod settings;

pub use settings::for_compaction;
