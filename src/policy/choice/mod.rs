//! From a user's settings to the policy that they describe.

mod chosen;
mod due;

pub use chosen::Chosen;
pub use due::Due;
