//! How a partition's rows lie in its files, and what rewriting some of them would gain.
//!
//! `spread` measures, `pile` forecasts, `survey` finds the piles that history allows, `duties` plans what every
//! reorganizing policy does, and `step` cuts a group down to a budget.

mod duties;
mod goal;
mod pile;
mod spread;
mod step;
mod survey;

pub use duties::plan_layout;
pub use goal::{Layout, Majors};
pub use pile::Pile;
pub use spread::Spread;
pub use step::{bytes_when_arranged, cut_to_step, steps_after};
pub use survey::Survey;
