//! One policy to a file.

mod adaptive;
mod bin_pack;
mod major;
mod reorganize;
mod thorough;
mod tiered;

pub use adaptive::Adaptive;
pub use bin_pack::BinPack;
pub use major::Major;
pub use reorganize::Reorganize;
pub use thorough::Thorough;
pub use tiered::Tiered;
