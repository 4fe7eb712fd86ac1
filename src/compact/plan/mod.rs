//! From a table's listing and its policy to tasks. Nothing here asks the catalog, and a table with nothing to do
//! costs no read of a file either.

mod bound;
mod candidates;
mod choose;
pub mod forecast;
mod health;
mod keys;
mod limits;
mod obstacles;
mod partition;
mod planning;
mod ranges;
mod table;
mod tasks;
mod time_zones;

pub use bound::Bound;
pub use health::{Health, SIZE_CLASSES, Tally, health_of};
pub use keys::{Keys, key_fields};
pub use planning::{Planning, Subject, TablePlan, policy_of, subject_of};
pub use table::plan_table;
