//! Our own tables in the catalog database: policies, the queue, and the files that were replaced.

mod own_tables;
mod policies;
mod queue;
pub(super) mod replaced;

pub use policies::StoredPolicies;
pub use replaced::Freed;
