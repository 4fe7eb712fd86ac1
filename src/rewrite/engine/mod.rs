//! What DuckDB's engine does for us: casts and defaults, keys that are expressions or collated, and verification.

mod defaults;
mod expired;
mod inlined;
mod key_sql;
mod prepare;
mod projection;
mod scan;
mod session;
mod stage;
mod verify;

pub use expired::expired_rows;
pub use inlined::{InlinedQuery, stage_inlined_rows, why_not_written};
pub use prepare::{Prepared, Preparer};
pub use session::Engine;
pub use stage::Stager;
pub use verify::verify;
