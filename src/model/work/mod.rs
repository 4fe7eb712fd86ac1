//! What we make of a lake: settings, plans, tasks, outputs and outcomes.

mod arrangement;
mod candidate;
mod history;
mod outcome;
mod output;
mod pin;
mod progress;
mod request;
mod resolver;
mod row_limit;
mod run;
mod settings;
mod task;

pub use arrangement::*;
pub use candidate::*;
pub use history::*;
pub use outcome::*;
pub use output::*;
pub use pin::*;
pub use progress::*;
pub use request::*;
pub use resolver::*;
pub use row_limit::*;
pub use run::*;
pub use settings::*;
pub use task::*;
