//! Schemas: what an input holds, what an output is to hold, and which leaf of the one fills which of the other.

mod binding;
mod layout;
mod settings;
mod shape;
pub mod types;

pub use binding::{Binding, Defaults, Source, StoredLeaf, Widening, bind};
pub use layout::{FileLayout, ROW_ID_NAME, SNAPSHOT_ID_NAME, any_field, internal_column, is_internal, output_columns};
pub use settings::WriteSettings;
pub use shape::{Form, Node, Shape};
