//! Wrappers that add a behaviour to any policy, or to any plan.

mod older_than;
mod one_run;
mod with_major;
mod with_reorganizing;

pub use older_than::OlderThan;
pub use one_run::join_into_runs;
pub use with_major::WithMajor;
pub use with_reorganizing::WithReorganizing;
