//! Opens inputs, checks them against the catalog, binds their columns and finds their deletes.

mod cut_groups;
mod deleted_rows;
pub mod deletes;
mod files;
mod inputs;
mod loaded;
mod open;
mod piece;
mod reader;
pub mod row_ids;
mod schema_check;
mod window;

pub use deleted_rows::DeletedRows;
pub use files::Files;
pub use inputs::{Inputs, Wanted};
pub use loaded::{LoadedPiece, PieceChunk};
pub use open::{Halt, Input, Misfit, Opener, check_against_catalog, shape_of};
pub use piece::{Load, Piece};
pub use reader::Reader;
