//! Our own tables in the catalog database: policies, the queue, failures, the journal, and the files that were replaced.

mod failures;
mod holds;
pub(super) mod imports;
mod journal;
mod own_tables;
mod pins;
mod policies;
mod policy_names;
mod queue;
pub(super) mod replaced;

pub use failures::Failure;
pub use imports::{Import, LeftImports, SomeFiles};
pub use journal::JournalRow;
