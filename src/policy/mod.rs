//! Which files to compact. Pure functions of metadata: no I/O, and time is passed in.

mod bin_pack;
mod major;
mod packing;

pub use bin_pack::BinPack;
pub use major::Major;

use crate::model::{Candidate, Plan, Timestamp};

pub trait Policy: Send + Sync {
    /// Plans one partition, whose live files come in the order of their insertion. It is called for every
    /// partition of every table, so it must take no more than about linear time.
    fn plan(&self, files: &[Candidate], now: Timestamp) -> Plan;

    /// Whether a minor compaction may take a file of this size. Only such files have their `row_ids` read.
    fn may_merge(&self, size: u64) -> bool;
}
