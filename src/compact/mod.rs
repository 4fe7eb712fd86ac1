//! Plans, executes and commits. Each step can be called alone, and the values between them can be serialised.

mod bad_files;
mod budget;
mod choose;
mod commit;
mod compaction;
mod compactor;
mod execute;
mod expire_rows;
mod fate;
mod flush;
mod options;
mod parcel;
mod pauses;
pub mod plan;
mod pools;
mod steps;
mod turn;

pub use budget::Budget;
pub use compaction::{Agenda, Compaction, Flush, Selection};
pub use compactor::Compactor;
pub use options::Options;
pub use parcel::{Parcel, ResultParcel, TaskParcel};
pub use plan::{Subject, policy_of, subject_of};
pub use steps::execute_parcel;
