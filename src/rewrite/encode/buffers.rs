//! Working memory that is idle. Memory that is new to the process costs about as much as decoding into it.

use parking_lot::Mutex;

use crate::parquet::{Allowed, ChunkBuilder, Codecs};
use crate::rewrite::columns::{FileLayout, WriteSettings};

#[derive(Default)]
pub struct Buffers {
    encoder: Mutex<Vec<ColumnEncoder>>,
}

/// What one thread builds chunks with.
pub(super) struct ColumnEncoder {
    pub builder: ChunkBuilder,
    pub codecs: Codecs,
}

impl Buffers {
    pub(super) fn take_encoder(&self, layout: &FileLayout) -> ColumnEncoder {
        let settings = &layout.settings;
        let idle = self.encoder.lock().pop();
        let Some(mut encoder) = idle else {
            let builder = ChunkBuilder::new(layout.targets[0].leaf, allowed(settings, true));
            return ColumnEncoder { builder, codecs: settings.codecs() };
        };
        encoder.codecs.write_as(&settings.codecs());
        encoder
    }

    pub(super) fn give_back_encoder(&self, encoder: ColumnEncoder) {
        self.encoder.lock().push(encoder);
    }
}

impl ColumnEncoder {
    /// Begins the chunk of one of the layout's leaves.
    pub fn start(&mut self, layout: &FileLayout, leaf: usize, check_pages: bool) {
        self.builder.start(layout.targets[leaf].leaf, allowed(&layout.settings, check_pages));
    }
}

/// Whoever reads the table has read its inputs, so their pages may stay, unless the table asks for version 1.
fn allowed(settings: &WriteSettings, check_pages: bool) -> Allowed {
    let beyond_version_1 = settings.version != Some(1);
    // DuckDB cannot read an encrypted page of version 2.
    Allowed {
        codec: settings.codec,
        later_encodings: beyond_version_1,
        v2_pages: beyond_version_1 && !settings.encrypted,
        unchecked_pages: !check_pages,
    }
}
