//! Joins chunks without decoding their values. Pages outside a dictionary are copied still compressed; the
//! dictionaries are merged, and only the indices are translated.

use super::dictionary::{Dictionary, bloom_filter};
use super::page::{Page, PageKind, encoding};
use super::rle::{self, Run};
use super::short_pages::{ShortPages, is_short};
use super::values::Values;
use super::{Chunk, Codec, Codecs, Leaf, damaged};
use crate::model::{Error, Result};

/// Whether a chunk's pages are such as we would write ourselves.
pub fn can_stitch(leaf: Leaf, chunk: &Chunk, codec: Codec) -> bool {
    let fits = |page: &Page| {
        let allowed = page.has_indices()
            || page.encoding == encoding::PLAIN
            || (leaf.modern && page.encoding <= encoding::BYTE_STREAM_SPLIT);
        page.is_dictionary() || (page.kind == PageKind::Data { rle_levels: true } && allowed)
    };
    chunk.codec == codec && chunk.pages.iter().all(fits)
}

/// Each chunk must pass `can_stitch`. An error comes with the position of the chunk that caused it.
pub fn stitch(leaf: Leaf, chunks: Vec<Chunk>, codecs: &mut Codecs) -> Result<Chunk, (usize, Error)> {
    let dictionaries = || chunks.iter().filter_map(|chunk| chunk.pages.first().filter(|page| page.is_dictionary()));
    let several = dictionaries().count() > 1;
    let expected = dictionaries().map(|page| page.entries.min(1 << 16)).max().filter(|_| several).unwrap_or(0);
    let mut stitcher = Stitcher {
        leaf,
        merged: several.then(|| Dictionary::new(leaf.width, expected * 2)),
        own: Values::new(leaf.width),
        short: ShortPages::default(),
        buffers: Default::default(),
        joined: Chunk { codec: codecs.output, ..Chunk::default() },
    };
    for (position, chunk) in chunks.into_iter().enumerate() {
        stitcher.add(chunk, codecs).map_err(|error| (position, error))?;
    }
    stitcher.finish(codecs).map_err(|error| (0, error))
}

struct Stitcher {
    leaf: Leaf,
    /// `None` where at most one chunk has a dictionary, which is then copied too.
    merged: Option<Dictionary>,
    /// The last dictionary that was read.
    own: Values,
    /// They come after the pages of `joined`.
    short: ShortPages,
    buffers: (Vec<u8>, Vec<u8>),
    joined: Chunk,
}

impl Stitcher {
    fn add(&mut self, chunk: Chunk, codecs: &mut Codecs) -> Result<()> {
        self.joined.summary.add(self.leaf.order, &chunk.summary);
        let (mut translation, mut has_dictionary) = (None, false);
        for page in chunk.pages {
            if page.is_dictionary() {
                has_dictionary = true;
                self.own.reset(self.leaf.width);
                page.read_dictionary(self.leaf, chunk.codec, codecs, &mut self.buffers.0, &mut self.own)?;
                let Some(merged) = &mut self.merged else {
                    self.joined.pages.insert(0, Page { encoding: encoding::PLAIN, ..page });
                    continue;
                };
                translation = Some(self.own.iter().map(|value| merged.intern(value)).collect::<Vec<_>>());
            } else if !page.has_indices() {
                self.push(page, codecs)?;
            } else if !has_dictionary {
                return Err(damaged("a chunk's dictionary"));
            } else {
                self.add_indices(page, translation.as_deref(), codecs)?;
            }
        }
        Ok(())
    }

    fn add_indices(&mut self, page: Page, translation: Option<&[u32]>, codecs: &mut Codecs) -> Result<()> {
        let page = match translation {
            Some(indices) if is_short(self.leaf, &page) => {
                let parts = page.unpack(self.leaf, codecs.output, codecs, &mut self.buffers.0)?;
                self.short.push(self.leaf, page.entries, &parts, indices)?;
                return if self.short.is_full() { self.flush(codecs) } else { Ok(()) };
            }
            Some(indices) if !indices.iter().copied().eq(0..indices.len() as u32) => {
                self.translate(&page, indices, self.index_width(), codecs)?
            }
            _ => page,
        };
        self.push(Page { encoding: encoding::RLE_DICTIONARY, ..page }, codecs)
    }

    fn index_width(&self) -> u8 {
        self.merged.as_ref().map_or(0, Dictionary::index_width)
    }

    fn push(&mut self, page: Page, codecs: &mut Codecs) -> Result<()> {
        self.flush(codecs).map(|()| self.joined.pages.push(page))
    }

    fn flush(&mut self, codecs: &mut Codecs) -> Result<()> {
        let page = self.short.take(self.leaf, self.index_width(), codecs, &mut self.buffers.1)?;
        self.joined.pages.extend(page);
        Ok(())
    }

    fn translate(&mut self, page: &Page, indices: &[u32], width: u8, codecs: &mut Codecs) -> Result<Page> {
        let (buffer, out) = &mut self.buffers;
        let parts = page.unpack(self.leaf, codecs.output, codecs, buffer)?;
        out.clear();
        for (levels, max) in
            [(parts.repetition, self.leaf.max_repetition), (parts.definition, self.leaf.max_definition)]
        {
            if max > 0 {
                out.extend((levels.len() as u32).to_le_bytes());
                out.extend_from_slice(levels);
            }
        }
        out.push(width);
        let (old_width, runs) = parts.indices();
        let unknown = || damaged("an index into a dictionary");
        rle::read(runs, old_width, parts.count_values(self.leaf, page.entries)?, |run| {
            match run {
                Run::Same { value, count } => {
                    rle::put_same(out, width, *indices.get(value as usize).ok_or_else(unknown)?, count)
                }
                Run::Mixed(values) => {
                    for value in values.iter_mut() {
                        *value = *indices.get(*value as usize).ok_or_else(unknown)?;
                    }
                    rle::put_mixed(out, width, values);
                }
            }
            Ok(())
        })?;
        codecs.page(page.kind, page.entries, page.encoding, out)
    }

    fn finish(mut self, codecs: &mut Codecs) -> Result<Chunk> {
        self.flush(codecs)?;
        if let Some(merged) = self.merged {
            self.joined.pages.insert(0, merged.page(codecs)?);
            self.own = merged.values;
        }
        if self.own.len() > 0 && self.joined.is_all_dictionary() {
            self.joined.bloom = Some(bloom_filter(self.leaf, &self.own)?);
        }
        Ok(self.joined)
    }
}
