//! Finding a lake's catalog, and what differs between catalog databases and between catalog versions.

mod contention;
mod database;
mod insert;
mod lake;
mod locate;
mod migration;
mod open;
mod sqlite_journal;
mod statement;
mod structure;
mod transaction;
mod version;

pub use contention::classify;
pub use database::Catalog;
pub use insert::NewRow;
pub use lake::{Access, Dialect, Lake, LakeName};
pub use locate::Attachment;
pub use statement::{Statement, among_data_files, id_list, table_list, union_all};
pub use version::{InlinedColumns, Version};
