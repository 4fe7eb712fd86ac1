//! Compression of pages. No claimed size is believed further than the compressed bytes could bear it out.

use std::io::{Read, Write};

use bytes::Bytes;
use parquet::basic::CompressionCodec;

use super::damaged;
use super::page::{MAX_PAGE_BYTES, Page, PageKind};
use crate::model::{Error, Result};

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
        NAMES.iter().find(|known| known.0.eq_ignore_ascii_case(name)).map(|known| Self(known.1))
    }

    /// Whether a reader must build decoding tables for each page, which makes short pages dearer.
    pub fn builds_tables(self) -> bool {
        matches!(self.0, CompressionCodec::ZSTD | CompressionCodec::GZIP | CompressionCodec::BROTLI)
    }

    pub fn name(self) -> &'static str {
        NAMES.iter().find(|known| known.1 == self.0).map_or("unknown", |known| known.0)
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
    pub(super) spare: Vec<u8>,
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
        }
    }

    pub(super) fn page(&mut self, kind: PageKind, entries: usize, encoding: usize, plain: &[u8]) -> Result<Page> {
        if plain.len() > MAX_PAGE_BYTES {
            return Err(Error::format("its values are too large for one page"));
        }
        let body = self.compress(plain).map_err(|error| Error::Internal(format!("compression failed: {error}")))?;
        Ok(Page { kind, entries, encoding, uncompressed_size: plain.len(), body })
    }

    fn compress(&mut self, plain: &[u8]) -> std::io::Result<Bytes> {
        let scratch = &mut self.scratch;
        let length = match self.output.0 {
            CompressionCodec::SNAPPY => {
                self.snappy.compress(plain, room(scratch, snap::raw::max_compress_len(plain.len())))?
            }
            CompressionCodec::ZSTD => {
                let zstd = match &mut self.zstd_writer {
                    Some(zstd) => zstd,
                    none => none.insert(zstd::bulk::Compressor::new(self.level)?),
                };
                zstd.compress_to_buffer(plain, room(scratch, zstd::zstd_safe::compress_bound(plain.len())))?
            }
            CompressionCodec::LZ4_RAW => {
                let room = room(scratch, lz4_flex::block::get_maximum_output_size(plain.len()));
                lz4_flex::block::compress_into(plain, room).map_err(std::io::Error::other)?
            }
            CompressionCodec::GZIP => {
                let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
                return gzip.write_all(plain).and_then(|()| gzip.finish()).map(Bytes::from);
            }
            CompressionCodec::BROTLI => {
                let mut brotli = brotli::CompressorWriter::new(Vec::new(), 4096, 9, 22);
                return brotli.write_all(plain).map(|()| brotli.into_inner().into());
            }
            _ => return Ok(Bytes::copy_from_slice(plain)),
        };
        Ok(Bytes::copy_from_slice(&scratch[..length]))
    }

    /// The result is in `buffer`, unless there was nothing to do.
    pub(super) fn decompress<'a>(
        &mut self,
        codec: Codec,
        body: &'a [u8],
        size: usize,
        buffer: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        let mut streamed = |reader: &mut dyn Read| {
            buffer.clear();
            reader.take(size as u64 + 1).read_to_end(buffer).ok()
        };
        let length = match codec.0 {
            CompressionCodec::UNCOMPRESSED => return Ok(body),
            _ if size == 0 => return Ok(&[]),
            CompressionCodec::GZIP => streamed(&mut flate2::bufread::MultiGzDecoder::new(body)),
            CompressionCodec::BROTLI => streamed(&mut brotli::Decompressor::new(body, 4096)),
            CompressionCodec::ZSTD if size / 256 > body.len() => {
                zstd::Decoder::with_buffer(body).ok().and_then(|mut zstd| streamed(&mut zstd))
            }
            _ if size / 256 > body.len() => None,
            CompressionCodec::SNAPPY => snap::raw::Decoder::new().decompress(body, room(buffer, size)).ok(),
            CompressionCodec::LZ4_RAW => lz4_flex::block::decompress_into(body, room(buffer, size)).ok(),
            CompressionCodec::ZSTD => {
                self.zstd_reader.get_or_insert_default().decompress_to_buffer(body, room(buffer, size)).ok()
            }
            other => return Err(Error::format(format!("its codec {other:?} is one that DuckDB does not read either"))),
        };
        if length == Some(size) { Ok(&buffer[..size]) } else { Err(damaged("a compressed page")) }
    }
}
