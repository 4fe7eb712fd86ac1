//! What the catalog says: tables, schemas, files and partitions.

mod column;
mod column_type;
mod file;
mod ids;
mod inlined;
mod partition_filter;
mod retained;
mod schema;
mod table;

pub use column::*;
pub use column_type::*;
pub use file::*;
pub use ids::*;
pub use inlined::*;
pub use partition_filter::*;
pub use retained::*;
pub use schema::*;
pub use table::*;
