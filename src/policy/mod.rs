//! Which files to compact. Pure functions of metadata: no I/O, and time is passed in.

mod adaptive;
mod bin_pack;
mod choice;
mod due;
mod ingestion;
mod lookahead;
mod major;
mod narrow;
mod packing;
mod thorough;
mod tiered;
mod with_major;
pub mod worth;

pub use adaptive::Adaptive;
pub use bin_pack::BinPack;
pub use choice::Chosen;
pub use due::Due;
pub use ingestion::Ingestion;
pub use major::Major;
pub use narrow::OlderThan;
pub use packing::WAY_OUT;
pub use thorough::Thorough;
pub use tiered::Tiered;
pub use with_major::WithMajor;

use crate::model::{Candidate, Plan, Timestamp};

pub trait Policy: Send + Sync {
    /// Plans one partition, whose live files come in the order of their insertion. It is called for every
    /// partition of every table, so it must take no more than about linear time.
    fn plan(&self, files: &[Candidate], now: Timestamp) -> Plan;

    /// Whether a minor compaction may take a file of this size. Only such files have their `row_ids` read.
    fn may_merge(&self, size: u64) -> bool;
}
