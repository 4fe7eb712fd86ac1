//! Plain data that every other module shares. Nothing here does I/O.

mod lake;
mod support;
mod work;

pub use lake::*;
pub use support::*;
pub use work::*;
