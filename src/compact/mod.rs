//! Plans, executes and commits. Each step can be called alone, and the values between them can be serialised.

mod bad_files;
mod budget;
mod choose;
mod commit;
mod compaction;
mod compactor;
mod execute;
mod expire_rows;
mod flush;
mod journal;
mod options;
mod pauses;
pub mod plan;
mod pools;
mod rebuild;
mod salvage;
mod serialized;
mod steps;
mod table_state;
mod task_ending;

pub use budget::Budget;
pub use compaction::{Compaction, Flush, RoundPlan, Selection};
pub use compactor::Compactor;
pub use options::Options;
pub use plan::{Subject, policy_of, subject_of};
pub use rebuild::Rebuilder;
pub use serialized::{Serialized, SerializedResult, SerializedTask};
pub use steps::execute_serialized;
