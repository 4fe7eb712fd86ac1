//! Unattended compaction. An initiator queues what is due, workers do it, and a cleaner removes what they replaced.
//! All that they share is in the catalog database, so any number of processes can take part.

pub mod background;
mod dispatcher;
pub mod events;
pub mod history;
mod initiator;
pub mod policies;
mod process;
pub mod queue;
mod round;
mod runs;
mod table_cache;
mod worker;

pub use process::CompactorProcess;
pub use round::RunSummary;
pub use runs::{run_for, run_once};
