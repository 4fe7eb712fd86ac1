//! Damage that would reach other rows is refused on every way into an output.

use parquet::basic::Type as Physical;

use super::samples::*;
use crate::model::{Key, Result};
use crate::parquet::chunks::Chunk;
use crate::parquet::content::Content;
use crate::parquet::crypto::Cipher;
use crate::parquet::encoding::{ids, rle};
use crate::parquet::leaf::Leaf;
use crate::parquet::order::Order;
use crate::parquet::pages::{Codecs, MAX_PAGE_BYTES, Page, PageKind, read_pages};
use crate::parquet::stitch::{Allowed, ChunkBuilder, Trust};

fn text() -> Leaf {
    Leaf { content: Content::Text, ..leaf(Physical::BYTE_ARRAY, 0, Order::Bytes) }
}

/// Copies, stitches and recodes the chunk.
fn ways(leaf: Leaf, chunk: &Chunk, rows: u64, trust: Trust, codecs: &mut Codecs) -> [Result<()>; 3] {
    let all = 0..rows;
    let asked = whole(leaf, &all);
    let mut builder = ChunkBuilder::new(leaf, everything(codecs));
    [
        builder.copy(chunk, &asked, trust, codecs).map(drop),
        builder.stitch(chunk, &asked, trust, codecs).map(drop),
        decoded(leaf, chunk, rows as usize, codecs).map(drop),
    ]
}

fn assert_refused(results: [Result<()>; 3], cause: &str) {
    for result in results {
        assert!(result.as_ref().is_err_and(|error| error.to_string().contains(cause)), "{result:?}");
    }
}

fn change_last_byte(page: &mut Page, byte: u8) {
    page.body = [&page.body[..page.body.len() - 1], &[byte]].concat().into();
}

fn words() -> Vec<Row> {
    flat_rows((0..2000).map(|row| ["click", "view", "purchase"][row % 3].into()))
}

#[test]
fn a_dictionary_that_is_not_text_is_refused() {
    let codecs = &mut codecs("uncompressed");
    let mut chunk = Style::INDEXED.write(text(), &words(), codecs);
    change_last_byte(&mut chunk.pages[0], 0xe5);
    assert_refused(ways(text(), &chunk, 2000, Trust::Writer, codecs), "UTF-8");
}

#[test]
fn an_index_beyond_its_dictionary_is_refused() {
    let codecs = &mut codecs("uncompressed");
    let mut chunk = Style::INDEXED.write(text(), &words(), codecs);
    change_last_byte(&mut chunk.pages[1], 0xff);
    assert_refused(ways(text(), &chunk, 2000, Trust::Writer, codecs), "an index into a dictionary");
}

#[test]
fn a_list_with_other_rows_than_its_row_group_is_refused() {
    let list = Leaf { max_repetition: 1, ..text() };
    let mut rows = words();
    rows[5].push(Entry { repetition: 1, definition: 1, value: Some("more".into()) });
    for name in ["snappy", "zstd"] {
        let codecs = &mut codecs(name);
        let chunk = Style::PLAIN.write(list, &rows, codecs);
        assert_refused(ways(list, &chunk, 2001, Trust::Writer, codecs), "count of rows");
    }
}

#[test]
fn a_page_of_values_is_validated_unless_it_may_stay_unchecked() {
    let codecs = &mut codecs("uncompressed");
    let mut chunk = Style::PLAIN.write(text(), &words(), codecs);
    change_last_byte(&mut chunk.pages[0], 0xe5);
    for trust in [Trust::Writer, Trust::Bounds, Trust::Nothing] {
        assert_refused(ways(text(), &chunk, 2000, trust, codecs), "UTF-8");
    }
    let mut builder = ChunkBuilder::new(text(), Allowed { unchecked_pages: true, ..everything(codecs) });
    let copied = builder.copy(&chunk, &whole(text(), &(0..2000)), Trust::Writer, codecs).unwrap().unwrap();
    builder.stitch(&chunk, &whole(text(), &(0..2000)), Trust::Writer, codecs).unwrap();
    for kept in [copied, builder.finish(codecs).unwrap()] {
        assert_eq!((kept.is_checked(), kept.pages[0].checksum_to_write()), (false, None));
    }
}

#[test]
fn a_checked_page_of_values_is_kept_without_being_decompressed() {
    let codecs = &mut codecs("zstd");
    let mut chunk = Style::PLAIN.write(text(), &words(), codecs);
    chunk.pages[0].body = "no stream of zstd".into();
    chunk.set_checked();
    assert_eq!(ways(text(), &chunk, 2000, Trust::Writer, codecs)[..2], [Ok(()), Ok(())]);
}

#[test]
fn a_page_that_does_not_match_its_checksum_is_refused() {
    for name in ["uncompressed", "snappy", "zstd"] {
        for style in [Style::PLAIN, Style::INDEXED] {
            let codecs = &mut codecs(name);
            let mut chunk = Style { checksums: true, ..style }.write(text(), &words(), codecs);
            assert_eq!(chunk.check_checksums(), Ok(()));
            chunk.pages[0].checksum = chunk.pages[0].checksum.map(|checksum| checksum ^ 1);
            assert!(chunk.check_checksums().is_err());
            assert_refused(ways(text(), &chunk, 2000, Trust::Writer, codecs), "checksum");
        }
    }
}

#[test]
fn a_run_of_billions_of_entries_is_refused_before_it_is_decoded() {
    let list = Leaf { max_repetition: 1, ..text() };
    let codecs = &mut codecs("uncompressed");
    let entries = i32::MAX as usize;
    let mut run = Vec::new();
    rle::put_same(&mut run, 1, 0, entries);
    let levels = [&(run.len() as u32).to_le_bytes(), &run[..]].concat().repeat(2);
    let page = codecs.page(PageKind::DATA, entries, ids::PLAIN, &levels).unwrap();
    let chunk = Chunk { pages: vec![page], codec: codecs.output, ..Chunk::default() };
    assert_refused(ways(list, &chunk, 1, Trust::Nothing, codecs), "the limit is");
}

#[test]
fn a_page_is_not_given_the_memory_that_it_claims() {
    let noise: Vec<u8> = (0..100_000).map(|number| fastrand::Rng::with_seed(number).u8(..)).collect();
    for name in ["uncompressed", "snappy", "zstd", "lz4", "gzip", "brotli"] {
        let mut codecs = codecs(name);
        let mut buffer = Vec::new();
        let page = codecs.page(PageKind::Dictionary, 1, ids::PLAIN, &noise).unwrap();
        assert!(codecs.decompress(codecs.output, &page.body, noise.len(), &mut buffer) == Ok(&noise));
        for claim in [if name == "lz4" { 30 << 20 } else { 20 << 20 }, MAX_PAGE_BYTES] {
            assert!(codecs.decompress(codecs.output, &page.body, claim, &mut buffer).is_err());
            assert!(buffer.capacity() < 1 << 20, "{name}");
        }
    }
}

#[test]
fn a_page_past_the_limit_is_refused_by_its_header() {
    let mut chunk = Style::PLAIN.write(text(), &words(), &mut codecs("snappy"));
    chunk.pages[0].uncompressed_size = MAX_PAGE_BYTES + 1;
    assert!(read_pages(&serialised(&chunk).into(), 1, None).unwrap_err().to_string().contains("the limit is"));
}

#[test]
fn an_index_page_is_passed_over() {
    let chunk = Style::INDEXED.write(text(), &words(), &mut codecs("snappy"));
    // Type 1, two sizes of 3 bytes, an empty struct in field 6, and the body.
    let index_page = [0x15, 2, 0x15, 6, 0x15, 6, 0x3c, 0, 0, 1, 2, 3];
    let pages = read_pages(&[&index_page, &serialised(&chunk)[..]].concat().into(), 2000, None).unwrap();
    assert_eq!(serialised(&Chunk { pages, ..Chunk::default() }), serialised(&chunk));
}

#[test]
fn a_sealed_module_opens_only_whole_and_with_its_key() {
    let cipher = Cipher::new(&Key::generate().unwrap()).unwrap();
    let other = Cipher::new(&Key::generate().unwrap()).unwrap();
    let mut sealed = Vec::new();
    cipher.seal(b"secret", &mut sealed).unwrap();
    assert_eq!(cipher.unseal(&sealed).unwrap(), b"secret");
    assert!(other.unseal(&sealed).is_err());
    sealed[18] ^= 1;
    assert!(cipher.unseal(&sealed).is_err());
}
