//! Whatever way a chunk is built in, it holds the wanted entries and has their statistics.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;
use parquet::basic::Type as Physical;

use super::samples::*;
use crate::parquet::chunks::Rows;
use crate::parquet::decoded::{Decoded, Pick};
use crate::parquet::leaf::Leaf;
use crate::parquet::order::Order;
use crate::parquet::pages::PageKind;
use crate::parquet::stitch::{Allowed, ChunkBuilder, Trust};

fn random_ranges(random: &mut Rng, rows: usize) -> Vec<Range<u64>> {
    let mut cuts: BTreeSet<u64> = (0..choose(random, &[0, 0, 0, 2, 40])).map(|_| random.u64(..=rows as u64)).collect();
    cuts.extend([0, rows as u64]);
    Vec::from_iter(cuts).chunks_exact(2).map(|cut| cut[0]..cut[1]).collect()
}

#[test]
fn a_built_chunk_has_the_wanted_entries_and_their_statistics() {
    for seed in 0..400 {
        let random = &mut Rng::with_seed(seed);
        let leaf = random_leaf(random);
        let codecs = &mut random_codecs(random);
        let allowed = Allowed {
            codec: codecs.output,
            later_encodings: random.bool(),
            v2_pages: random.bool(),
            unchecked_pages: random.bool(),
        };
        let mut builder = ChunkBuilder::new(leaf, allowed);
        let mut expected = Vec::new();
        for _ in 0..random.usize(1..4) {
            // The outermost field may be REQUIRED in an input, and then each of its levels is one lower.
            let lower = u8::from(leaf.max_definition > leaf.max_repetition && random.bool());
            let source = Leaf { max_definition: leaf.max_definition - lower, modern: random.bool(), ..leaf };
            let mapping: Vec<u8> = (lower..=leaf.max_definition).collect();
            let count = choose(random, &[1, 40, 1200, 2300]);
            let rows = random_rows(random, source, count);
            let chunk = match random.u8(..8) {
                0 => Style::random(random).write(source, &rows, &mut random_codecs(random)),
                _ => Style::random(random).write(source, &rows, codecs),
            };
            let wanted = random_ranges(random, count);
            let levels = (lower > 0).then_some(&mapping[..]);
            let asked = Rows { leaf: source, levels, count: count as u64, wanted: &wanted };
            match random.u8(..5) {
                0 => builder.rows().push_chunk(&chunk, &asked, codecs).unwrap(),
                1 => _ = builder.stitch(&chunk, &asked, Trust::Writer, codecs).unwrap(),
                2 => _ = builder.stitch(&chunk, &asked, Trust::Bounds, codecs).unwrap(),
                _ => _ = builder.stitch(&chunk, &asked, Trust::Nothing, codecs).unwrap(),
            }
            for row in wanted.into_iter().flatten() {
                let raise = |entry: &Entry| Entry { definition: entry.definition + lower, ..entry.clone() };
                expected.push(rows[row as usize].iter().map(raise).collect::<Row>());
            }
        }
        let built = builder.finish(codecs).unwrap();
        assert!(entries(leaf, &built, codecs) == expected.concat(), "seed {seed}");
        assert_eq!(built.summary, Style::PLAIN.write(leaf, &expected, codecs).summary, "seed {seed}");
        let has_v2_pages = built.pages.iter().any(|page| matches!(page.kind, PageKind::DataV2(_)));
        assert!(allowed.v2_pages || !has_v2_pages, "seed {seed}");
        assert!(allowed.unchecked_pages || built.is_checked(), "seed {seed}");
    }
}

#[test]
fn a_dictionary_of_unique_values_becomes_a_page_without_being_compressed_again() {
    let optional = leaf(Physical::INT64, 8, Order::Signed);
    let required = Leaf { max_definition: 0, ..optional };
    let rows = flat_rows((0..3000u64).map(|number| number.to_le_bytes().into()));
    for name in ["snappy", "zstd", "gzip"] {
        let codecs = &mut codecs(name);
        let chunk = Style { page_rows: 2000, checksums: true, ..Style::INDEXED }.write(required, &rows, codecs);
        let all = 0..3000;
        let mut builder = ChunkBuilder::new(optional, everything(codecs));
        let asked = Rows { levels: Some(&[1]), ..whole(required, &all) };
        assert_eq!(builder.stitch(&chunk, &asked, Trust::Nothing, codecs), Ok(0.0));
        let built = builder.finish(codecs).unwrap();
        let [page] = &built.pages[..] else { panic!("{name}: {} pages", built.pages.len()) };
        assert!(page.body.ends_with(&chunk.pages[0].body[3..]), "{name}");
        assert_eq!(page.checksum, Some(crc32fast::hash(&[&page.prefix, &page.body[..]].concat())));
        assert_eq!(entries(optional, &built, codecs), rows.concat());
    }
}

#[test]
fn the_values_of_dropped_rows_are_nowhere_in_the_chunk() {
    let leaf = leaf(Physical::BYTE_ARRAY, 0, Order::Bytes);
    let codecs = &mut codecs("uncompressed");
    let rows = flat_rows((0..2000).map(|row| if row == 7 { "secret".into() } else { "open".into() }));
    for style in [Style::PLAIN, Style::INDEXED] {
        let chunk = style.write(leaf, &rows, codecs);
        let mut builder = ChunkBuilder::new(leaf, everything(codecs));
        let asked = Rows { leaf, levels: None, count: 2000, wanted: &[0..7, 8..2000] };
        builder.stitch(&chunk, &asked, Trust::Writer, codecs).unwrap();
        let built = builder.finish(codecs).unwrap();
        assert!(!serialised(&built).windows(6).any(|bytes| bytes == b"secret"));
        assert_eq!(built.summary.bounds, style.write(leaf, &rows[..1], codecs).summary.bounds);
    }
}

#[test]
fn picked_rows_come_in_their_order_also_after_a_spill() {
    for seed in 0..200 {
        let random = &mut Rng::with_seed(seed);
        let leaf = random_leaf(random);
        let codecs = &mut random_codecs(random);
        let mut parts = Vec::new();
        let mut sources = Vec::new();
        for _ in 0..random.usize(1..4) {
            let count = choose(random, &[1, 40, 700]);
            let rows = random_rows(random, leaf, count);
            let chunk = Style::random(random).write(leaf, &rows, codecs);
            let mut spilled = Vec::new();
            decoded(leaf, &chunk, count, codecs).unwrap().write_to(&mut spilled);
            let mut column = Decoded::read_from(leaf, &mut &spilled[..]).unwrap();
            column.index_rows();
            sources.push(column);
            parts.push(rows);
        }
        let mut picks = Vec::new();
        let mut expected = Vec::new();
        for _ in 0..50 {
            let source = random.usize(..parts.len());
            let first = random.usize(..parts[source].len());
            for row in (first..parts[source].len()).take(random.usize(1..5)) {
                picks.push(Pick { source: source as u32, row: row as u32 });
                expected.extend_from_slice(&parts[source][row]);
            }
        }
        let mut picked = Decoded::new(leaf);
        for batch in picks.chunks(30) {
            picked.push_picked(&sources.iter().collect::<Vec<_>>(), batch).unwrap();
        }
        assert_eq!(picked.rows(), picks.len());
        assert_eq!(entries(leaf, &picked.encode(codecs).unwrap(), codecs), expected, "seed {seed}");
        if !leaf.is_repeated() {
            picked.for_each_value(|row, value| assert_eq!(value, expected[row].value.as_deref(), "seed {seed}"));
        }
    }
}

#[test]
fn snappy_stores_what_barely_shrinks_and_still_compresses_what_follows() {
    let random = &mut Rng::with_seed(0);
    let mut plain: Vec<u8> = (0..600_000).map(|_| random.u8(..)).collect();
    plain.resize(3_000_000, 7);
    let page = codecs("snappy").page(PageKind::DATA, 1, 0, &plain).unwrap();
    assert!(snap::raw::Decoder::new().decompress_vec(&page.body).unwrap() == plain);
    assert!(page.body.len() < 1_200_000);
}
