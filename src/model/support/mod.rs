//! Errors, sizes, time, cancellation and the quoting of SQL.

mod cancel;
mod error;
pub mod parallel;
pub mod quota;
mod secrets;
pub mod size;
pub mod span;
pub mod sql;
mod time;

pub use cancel::*;
pub use error::*;
pub use time::*;
