//! Decoded columns that are idle. Memory that is new to the process costs about as much as decoding into it.

use parking_lot::Mutex;

use crate::parquet::{Decoded, Leaf};

#[derive(Default)]
pub struct Buffers(Mutex<Vec<Decoded>>);

impl Buffers {
    /// An empty column.
    pub fn take(&self, leaf: Leaf) -> Decoded {
        let mut column = self.0.lock().pop().unwrap_or_else(|| Decoded::new(leaf));
        column.start(leaf);
        column
    }

    pub fn give_back(&self, column: Decoded) {
        self.0.lock().push(column);
    }
}
