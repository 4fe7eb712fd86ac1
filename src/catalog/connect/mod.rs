//! Finding a lake's catalog, and what differs between catalog databases and between catalog versions.

mod attachment;
mod database;
mod lake;

pub use attachment::Attachment;
pub use database::{Catalog, Dialect};
pub use lake::{Access, Lake, LakeName};
