//! Mends what a check finds.

mod driver;
mod examine;
mod files;
mod result;
mod rows;

pub use driver::{RepairSettings, run};
pub use result::Repair;
