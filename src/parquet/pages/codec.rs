//! Compression of pages. No claimed size is believed further than the compressed bytes could bear it out.

use std::io::{Read, Write};

use parquet::basic::CompressionCodec;

use super::page::{MAX_PAGE_BYTES, Page, PageKind};
use super::{neighbours, snappy, snappy_reader};
use crate::model::{Error, Result};
use crate::parquet::cursor::damaged;
use crate::parquet::encoding::{Values, ids};
use crate::parquet::leaf::Leaf;

/// The most that each format can expand its bytes. Zstd has no such bound, so a page that claims more than this gets
/// its memory only as its bytes arrive.
const SNAPPY_RATIO: usize = 22;
const LZ4_RATIO: usize = 256;
const LIKELY_ZSTD_RATIO: usize = 32;
/// A claim of at most so many bytes is harmless.
const SMALL_CLAIM: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Codec(pub CompressionCodec);

impl Default for Codec {
    fn default() -> Self {
        Self(CompressionCodec::SNAPPY)
    }
}

/// The names of the `parquet_compression` option.
const NAMES: [(&str, CompressionCodec); 7] = [
    ("uncompressed", CompressionCodec::UNCOMPRESSED),
    ("snappy", CompressionCodec::SNAPPY),
    ("gzip", CompressionCodec::GZIP),
    ("zstd", CompressionCodec::ZSTD),
    ("brotli", CompressionCodec::BROTLI),
    ("lz4_raw", CompressionCodec::LZ4_RAW),
    ("lz4", CompressionCodec::LZ4_RAW),
];

impl Codec {
    pub fn named(name: &str) -> Option<Self> {
        let (_, codec) = NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        Some(Self(*codec))
    }

    /// Whether a reader must build decoding tables for each page, which makes short pages dearer.
    pub fn builds_tables(self) -> bool {
        matches!(self.0, CompressionCodec::ZSTD | CompressionCodec::GZIP | CompressionCodec::BROTLI)
    }

    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(_, codec)| *codec == self.0).map_or("unknown", |(name, _)| name)
    }
}

/// The state of the codecs, which is costly to make. It reads any codec, and writes one.
pub struct Codecs {
    pub output: Codec,
    level: i32,
    snappy: snap::raw::Encoder,
    zstd_writer: Option<zstd::bulk::Compressor<'static>>,
    zstd_reader: Option<zstd::bulk::Decompressor<'static>>,
    scratch: Vec<u8>,
    /// Room for one page, which a caller takes and gives back.
    pub(in crate::parquet) spare: Vec<u8>,
    /// Room for the values of a page that must be decoded to be validated.
    pub(super) spare_values: Values,
}

fn room(buffer: &mut Vec<u8>, size: usize) -> &mut [u8] {
    if buffer.len() < size {
        buffer.resize(size, 0);
    }
    &mut buffer[..size]
}

impl Codecs {
    /// The level is zstd's. DuckDB gives none to the other codecs.
    pub fn new(output: Codec, level: i32) -> Self {
        Self {
            output,
            level,
            snappy: snap::raw::Encoder::new(),
            zstd_writer: None,
            zstd_reader: None,
            scratch: Vec::new(),
            spare: Vec::new(),
            spare_values: Values::new(0),
        }
    }

    /// Writes what `other` writes from now on, and keeps its own memory.
    pub fn write_as(&mut self, other: &Self) {
        if other.level != self.level {
            self.zstd_writer = None;
        }
        self.output = other.output;
        self.level = other.level;
    }

    /// Compresses a page.
    pub(in crate::parquet) fn page(
        &mut self,
        kind: PageKind,
        entries: usize,
        encoding: usize,
        plain: &[u8],
    ) -> Result<Page> {
        check_page_size(plain)?;
        let body = self.compress(plain).map_err(|error| Error::Internal(format!("compression failed: {error}")))?;
        Ok(Page::new(kind, entries, encoding, plain.len(), body))
    }

    /// `page` for a data page of this leaf, whose values are in their plain encoding and begin at `first_value`.
    pub(in crate::parquet) fn page_of_plain_values(
        &mut self,
        leaf: Leaf,
        entries: usize,
        plain: &[u8],
        first_value: usize,
    ) -> Result<Page> {
        check_page_size(plain)?;
        let (levels, values) = plain.split_at(first_value);
        if self.output.0 == CompressionCodec::SNAPPY
            && let Some(body) = neighbours::compress(&mut self.snappy, leaf, levels, values)
        {
            return Ok(Page::new(PageKind::DATA, entries, ids::PLAIN, plain.len(), body));
        }
        self.page(PageKind::DATA, entries, ids::PLAIN, plain)
    }

    fn compress(&mut self, plain: &[u8]) -> std::io::Result<Vec<u8>> {
        match self.output.0 {
            CompressionCodec::SNAPPY => Ok(snappy::compress(&mut self.snappy, plain, &mut self.scratch)?),
            CompressionCodec::ZSTD => {
                let zstd = match &mut self.zstd_writer {
                    Some(zstd) => zstd,
                    none => none.insert(zstd::bulk::Compressor::new(self.level)?),
                };
                let room = room(&mut self.scratch, zstd::zstd_safe::compress_bound(plain.len()));
                let length = zstd.compress_to_buffer(plain, room)?;
                Ok(room[..length].to_vec())
            }
            CompressionCodec::LZ4_RAW => {
                let room = room(&mut self.scratch, lz4_flex::block::get_maximum_output_size(plain.len()));
                let length = lz4_flex::block::compress_into(plain, room).map_err(std::io::Error::other)?;
                Ok(room[..length].to_vec())
            }
            CompressionCodec::GZIP => {
                let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
                gzip.write_all(plain)?;
                gzip.finish()
            }
            CompressionCodec::BROTLI => {
                let mut brotli = brotli::CompressorWriter::new(Vec::new(), 4096, 9, 22);
                brotli.write_all(plain)?;
                Ok(brotli.into_inner())
            }
            _ => Ok(plain.to_vec()),
        }
    }

    /// Gives exactly `size` bytes. They are in `buffer`, unless there was nothing to do.
    pub(in crate::parquet) fn decompress<'a>(
        &mut self,
        codec: Codec,
        body: &'a [u8],
        size: usize,
        buffer: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        let ratio = size / body.len().max(1);
        let length = match codec.0 {
            CompressionCodec::UNCOMPRESSED if body.len() == size => return Ok(body),
            CompressionCodec::UNCOMPRESSED => None,
            _ if size == 0 && body.is_empty() => return Ok(&[]),
            CompressionCodec::GZIP => read_stream(flate2::bufread::MultiGzDecoder::new(body), size, buffer),
            CompressionCodec::BROTLI => read_stream(brotli::Decompressor::new(body, 4096), size, buffer),
            CompressionCodec::SNAPPY if ratio > SNAPPY_RATIO => None,
            CompressionCodec::SNAPPY => {
                snappy_reader::decompress(body, size, room(buffer, size + snappy_reader::SLACK))?;
                Some(size)
            }
            CompressionCodec::LZ4_RAW if ratio > LZ4_RATIO => None,
            CompressionCodec::LZ4_RAW => lz4_flex::block::decompress_into(body, room(buffer, size)).ok(),
            CompressionCodec::ZSTD if ratio > LIKELY_ZSTD_RATIO && size > SMALL_CLAIM => {
                zstd::Decoder::with_buffer(body).ok().and_then(|zstd| read_stream(zstd, size, buffer))
            }
            CompressionCodec::ZSTD => {
                self.zstd_reader.get_or_insert_default().decompress_to_buffer(body, room(buffer, size)).ok()
            }
            other => return Err(Error::format(format!("its codec {other:?} is one that DuckDB does not read either"))),
        };
        if length == Some(size) { Ok(&buffer[..size]) } else { Err(damaged("a compressed page")) }
    }
}

fn check_page_size(plain: &[u8]) -> Result<()> {
    if plain.len() > MAX_PAGE_BYTES { Err(Error::format("its values are too large for one page")) } else { Ok(()) }
}

/// Reads one byte more than `size` at most, which is enough to tell that the stream is too long.
fn read_stream(stream: impl Read, size: usize, buffer: &mut Vec<u8>) -> Option<usize> {
    buffer.clear();
    stream.take(size as u64 + 1).read_to_end(buffer).ok()
}
