//! Expiry, which removes what DuckLake's own does, but in bounded transactions.

mod batch;
mod changes;
mod inlined;
mod unused;

pub use batch::ExpiryBatch;
pub use unused::{FreedFile, Unused, UnusedKind};
