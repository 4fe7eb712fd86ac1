//! `maintain_lake`.

use crate::host::Function;

pub fn function() -> Option<Function> {
    None
}
