//! The one gate for removal. Nothing outside this folder can remove a file that the catalog names or has named.

mod folders;
mod outputs;
mod owner;
mod readers;
mod removal;
mod verdicts;

pub use folders::Folders;
pub use owner::Takeover;
pub use verdicts::{Gate, Obstacle, Removable, UnneededFile};
