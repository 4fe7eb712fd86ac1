//! One policy to a file.

mod adaptive;
mod bin_pack;
mod major;
mod reorganize;
mod requested_major;
mod tiered;

pub use adaptive::Adaptive;
pub use bin_pack::BinPack;
pub use major::Major;
pub use reorganize::Reorganize;
pub use requested_major::RequestedMajor;
pub use tiered::Tiered;
