//! `reorganize_files`.

use crate::host::Function;

pub fn function() -> Option<Function> {
    None
}
