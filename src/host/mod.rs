//! DuckDB, behind handles that free themselves. This is the only module with `unsafe` code.

#![allow(unsafe_code)]

mod abi;
mod append;
mod call;
mod connection;
mod ctrl_c;
mod entry;
mod exit;
mod file;
mod handle;
mod memory;
mod output;
mod register;
mod rows;
mod running;
mod session;
mod value;

pub use call::{Body, Call, Function};
pub use connection::{Connection, Level};
pub(crate) use entry::entry_point;
pub use entry::{ExtensionAccess, ExtensionInfo, load};
pub use exit::at_exit;
pub use file::{FileReader, FileWriter};
pub use memory::release_free_memory;
pub use output::Columns;
pub use rows::{FromCell, Row};
pub use running::Running;
pub use value::{Type, Value};
