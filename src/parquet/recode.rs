//! Decodes rows of any number of chunks, and encodes them as one.

use std::ops::{Deref, DerefMut};

use super::{Chunk, Codecs, Decoded, Leaf};
use crate::model::Result;

pub struct Recoder(Decoded);

impl Recoder {
    pub fn new(leaf: Leaf) -> Self {
        Self(Decoded::new(leaf))
    }

    /// Encodes what was gathered, and begins the same column anew.
    pub fn finish(&mut self, codecs: &mut Codecs) -> Result<Chunk> {
        let chunk = self.0.encode(codecs)?;
        self.0.start(self.0.leaf());
        Ok(chunk)
    }
}

impl Deref for Recoder {
    type Target = Decoded;

    fn deref(&self) -> &Decoded {
        &self.0
    }
}

impl DerefMut for Recoder {
    fn deref_mut(&mut self) -> &mut Decoded {
        &mut self.0
    }
}
