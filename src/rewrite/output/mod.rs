//! Writes row groups into files, with the files' statistics and their delete files.

mod bound_text;
mod catch_up;
mod delete_file;
mod outputs;
pub mod statistics;
mod variant_statistics;
mod writer;

pub use catch_up::{add_expired_rows, carry_deletes_again, catch_up, fold_deletes};
pub use delete_file::{Dates, write_delete_file};
pub use outputs::Outputs;
pub use writer::{WrittenColumn, size_of_file_with};
