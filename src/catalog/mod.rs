//! All SQL on a lake's catalog database.

mod commit;
mod connect;
mod gate;
mod own;
mod read;
mod upkeep;

pub use commit::*;
pub use connect::*;
pub use gate::*;
pub use own::*;
pub use read::*;
pub use upkeep::*;
