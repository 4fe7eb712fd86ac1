//! What we make of a lake: settings, plans, tasks, outputs and outcomes.

mod arrangement;
mod candidate;
mod history;
mod outcome;
mod output;
mod policy_settings;
mod progress;
mod request;
mod run;
mod task;

pub use arrangement::*;
pub use candidate::*;
pub use history::*;
pub use outcome::*;
pub use output::*;
pub use policy_settings::*;
pub use progress::*;
pub use request::*;
pub use run::*;
pub use task::*;
