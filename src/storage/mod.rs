//! The only code that names, creates, syncs or removes a file. DuckDB moves most bytes; its C API cannot do the rest.

mod direct;
mod drafts;
mod early_sync;
mod files;
mod io_thread;
mod listing;
mod mark;
pub mod paths;
pub mod spelling;
mod spill;
mod staging;
mod sync;

pub use drafts::{Draft, Drafts};
pub use files::{DiscardedFiles, Storage};
pub use listing::{ListedFile, remove_empty_partition_folders};
pub use spill::{SpillFile, Spilled};
pub use staging::{Staging, StagingFolder};
