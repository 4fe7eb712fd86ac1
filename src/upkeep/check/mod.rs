//! Finds what is wrong with a lake, and changes nothing.

mod bounds;
mod files;
mod lake;
mod problem;

pub use bounds::bounds_hold;
pub use files::check_files;
pub use lake::{check_catalog_rows, check_indexes, check_orphans, check_pins};
pub use problem::{Fault, Problem, Severity};
