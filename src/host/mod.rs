//! DuckDB, behind handles that free themselves. This is the only module with `unsafe` code.

#![allow(unsafe_code)]

mod abi;
mod append;
mod call;
mod census;
mod connection;
mod ctrl_c;
mod entry;
mod exit;
mod file;
mod function;
mod handle;
mod log;
mod lookup;
mod memory;
mod output;
mod register;
mod rows;
mod running;
mod session;
mod value;
mod watch;

pub use call::Call;
pub use connection::Connection;
pub(crate) use entry::entry_point;
pub use entry::{ExtensionAccess, ExtensionInfo, load};
pub use exit::at_exit;
pub use file::{FileReader, FileWriter};
pub use function::{Body, Function};
pub use log::Level;
pub use memory::release_free_memory;
pub use output::Columns;
pub use rows::{FromCell, Row};
pub use running::Running;
pub use value::{Type, Value};
