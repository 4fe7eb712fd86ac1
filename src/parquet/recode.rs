//! The older way to build a chunk, until its callers have moved to `ChunkBuilder`.

use std::ops::{Deref, DerefMut};

use super::chunks::{Chunk, Rows};
use super::decoded::Decoded;
use super::leaf::Leaf;
use super::pages::{Codec, Codecs, PageKind};
use super::stitch::{Allowed, ChunkBuilder, Trust};
use crate::model::{Error, Result};

pub fn can_stitch(leaf: Leaf, chunk: &Chunk, codec: Codec) -> bool {
    chunk.codec == codec
        && chunk
            .data_pages()
            .iter()
            .all(|page| page.kind == PageKind::DATA && (page.has_indices() || page.encoding == 0 || leaf.modern))
}

pub fn stitch(leaf: Leaf, chunks: Vec<Chunk>, codecs: &mut Codecs) -> Result<Chunk, (usize, Error)> {
    let mut builder = ChunkBuilder::new(leaf, Allowed { codec: codecs.output, later_encodings: true, v2_pages: false });
    for (position, chunk) in chunks.iter().enumerate() {
        let mut add = || {
            let mut count = 0;
            for page in chunk.data_pages() {
                count += page.levels(leaf, chunk.codec, codecs, &mut Vec::new())?.tally(leaf)?.rows as u64;
            }
            let all = 0..count;
            let rows = Rows { leaf, levels: None, count, wanted: std::slice::from_ref(&all) };
            builder.stitch(chunk, &rows, Trust::Footer, codecs)
        };
        add().map_err(|error| (position, error))?;
    }
    builder.finish(codecs).map_err(|error| (0, error))
}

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
