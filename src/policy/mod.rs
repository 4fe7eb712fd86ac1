//! Which files to compact. Pure functions of metadata: no I/O, and time is passed in.
//!
//! `rules` has one policy to a file, and `combine` the wrappers that add a behaviour to any policy. Both build on the
//! other files here, and `choice` puts them together as a user's settings ask.

mod choice;
mod combine;
mod contract;
mod ingestion;
pub mod layout;
mod lookahead;
mod packing;
mod rules;
pub mod worth;

pub use choice::{ConfiguredPolicy, WithThreshold};
pub use combine::{OlderThan, WithMajor, WithReorganizing, join_into_runs};
pub use contract::{Policy, plan_without};
pub use ingestion::Ingestion;
pub use rules::{Adaptive, BinPack, Major, Reorganize, RequestedMajor, Tiered};
