//! Opens inputs, checks them against the catalog, binds their columns and finds their deletes.

mod deleted_rows;
pub mod deletes;
mod inputs;
mod loaded;
mod open;
mod piece;
mod reader;
pub mod row_ids;
mod schema_check;

pub use deleted_rows::DeletedRows;
pub use inputs::{Inputs, Wanted};
pub use loaded::{LoadedPiece, PieceChunk};
pub use open::{AttemptError, Input, Opener, SchemaMismatch, check_against_catalog, shape_of};
pub use piece::{Piece, PieceSize};
pub use reader::{Files, Reader};
