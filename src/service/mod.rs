//! Unattended compaction. An initiator queues what is due, workers do it, and a cleaner removes what they replaced.
//! All that they share is in the catalog database, so any number of processes can take part.

mod allowance;
pub mod background;
mod cleaner;
mod dispatcher;
pub mod events;
pub mod history;
mod initiator;
mod member;
mod memory;
pub mod policies;
pub mod queue;
mod round;
mod runs;
mod worker;

pub use member::Member;
pub use round::RunSummary;
pub use runs::{run_for, run_once};
