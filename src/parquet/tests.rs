//! Seeded properties of the page code: what goes in comes out, and damage gives an error, never a panic.

use std::ops::Range;

use bytes::Bytes;
use fastrand::Rng;
use parquet::basic::Type as Physical;

use super::page::{PageKind, encoding};
use super::unpack::{put_levels, read_levels};
use super::values::Values;
use super::*;
use crate::model::Key;

/// Repetition level, definition level and value.
type Entry = (u8, u8, Option<Vec<u8>>);

fn random_leaf(random: &mut Rng) -> Leaf {
    let (physical, width, order) = [
        (Physical::BOOLEAN, 1, Order::Unsigned),
        (Physical::INT32, 4, Order::Signed),
        (Physical::INT64, 8, Order::Unsigned),
        (Physical::DOUBLE, 8, Order::Float),
        (Physical::BYTE_ARRAY, 0, Order::Bytes),
        (Physical::FIXED_LEN_BYTE_ARRAY, 16, Order::SignedBytes),
    ][random.usize(..6)];
    let max_repetition = random.u8(..3);
    Leaf {
        physical,
        width,
        max_definition: max_repetition + random.u8(..3),
        max_repetition,
        order,
        modern: random.bool(),
    }
}

fn random_codecs(random: &mut Rng) -> Codecs {
    let name = ["uncompressed", "snappy", "snappy", "zstd", "lz4", "gzip"][random.usize(..6)];
    Codecs::new(Codec::named(name).unwrap(), 1)
}

fn random_rows(random: &mut Rng, leaf: Leaf) -> Vec<Vec<Entry>> {
    let (distinct, repeats) = ([1, 7, 300, u64::MAX][random.usize(..4)], [0.0, 0.95][random.usize(..2)]);
    let mut last = 0;
    let mut entry = |random: &mut Rng, repetition: u8| {
        last = if random.f64() < repeats { last } else { random.u64(..distinct) };
        let mut source = Rng::with_seed(last);
        let length = if leaf.width == 0 { source.usize(..9) } else { leaf.width };
        let value = (0..length).map(|_| source.u8(..=if leaf.width == 1 { 1 } else { 255 })).collect();
        let definition =
            if random.u8(..4) == 0 { random.u8(repetition..=leaf.max_definition) } else { leaf.max_definition };
        (repetition, definition, (definition == leaf.max_definition).then_some(value))
    };
    let count = [1, 40, 700][random.usize(..3)];
    let row = |_| {
        let more = if leaf.max_repetition > 0 { random.usize(..3) } else { 0 };
        let levels: Vec<_> = (0..=more).map(|n| if n == 0 { 0 } else { random.u8(1..=leaf.max_repetition) }).collect();
        levels.into_iter().map(|level| entry(random, level)).collect()
    };
    (0..count).map(row).collect()
}

/// One page without a dictionary for every 100 rows.
fn plain_chunk(leaf: Leaf, rows: &[Vec<Entry>], codecs: &mut Codecs) -> Chunk {
    let codec = codecs.output;
    let page = |rows: &[Vec<Entry>]| {
        let (entries, mut out, mut values) = (rows.concat(), Vec::new(), Values::new(leaf.width));
        put_levels(&mut out, leaf.max_repetition, &entries.iter().map(|entry| entry.0).collect::<Vec<_>>());
        put_levels(&mut out, leaf.max_definition, &entries.iter().map(|entry| entry.1).collect::<Vec<_>>());
        entries.iter().flat_map(|entry| &entry.2).for_each(|value| values.push(value));
        let encoding = values.encode(leaf, &mut out);
        codecs.page(PageKind::Data { rle_levels: true }, entries.len(), encoding, &out).unwrap()
    };
    Chunk { pages: rows.chunks(100).map(page).collect(), codec, ..Chunk::default() }
}

fn recode(
    leaf: Leaf,
    chunk: &Chunk,
    count: usize,
    wanted: &[Range<u64>],
    codecs: &mut Codecs,
) -> crate::model::Result<Chunk> {
    let mut recoder = Recoder::new(leaf);
    recoder.push_chunk(chunk, &Rows { leaf, levels: None, count: count as u64, wanted }, codecs)?;
    recoder.finish(codecs)
}

fn encoded(leaf: Leaf, rows: &[Vec<Entry>], codecs: &mut Codecs) -> Chunk {
    let all = 0..rows.len() as u64;
    recode(leaf, &plain_chunk(leaf, rows, codecs), rows.len(), &[all], codecs).unwrap()
}

fn entries(leaf: Leaf, chunk: &Chunk, codecs: &mut Codecs) -> Vec<Entry> {
    let (mut dictionary, mut buffer, mut all) = (Values::new(leaf.width), Vec::new(), Vec::new());
    for page in &chunk.pages {
        if page.is_dictionary() {
            page.read_dictionary(leaf, chunk.codec, codecs, &mut buffer, &mut dictionary).unwrap();
            continue;
        }
        let parts = page.unpack(leaf, chunk.codec, codecs, &mut buffer).unwrap();
        let (mut repetition, mut definition, mut values) = (Vec::new(), Vec::new(), Vec::new());
        read_levels(parts.repetition, leaf.max_repetition, page.entries, &mut repetition).unwrap();
        read_levels(parts.definition, leaf.max_definition, page.entries, &mut definition).unwrap();
        let count = parts.count_values(leaf, page.entries).unwrap();
        if page.has_indices() {
            let (width, runs) = parts.indices();
            rle::decode(runs, width, count, &mut values, |index| dictionary.get(index as usize).to_vec()).unwrap();
        } else {
            let mut plain = Values::new(leaf.width);
            plain.decode(leaf, page.encoding, parts.values, count).unwrap();
            values.extend(plain.iter().map(Vec::from));
        }
        let mut values = values.into_iter();
        let levels = repetition.into_iter().zip(definition);
        all.extend(levels.map(|(r, d)| (r, d, (d == leaf.max_definition).then(|| values.next().unwrap()))));
    }
    all
}

fn serialised(chunk: &Chunk) -> Vec<u8> {
    let mut bytes = Vec::new();
    for page in &chunk.pages {
        page.put_header(&mut bytes);
        bytes.extend_from_slice(&page.body);
    }
    bytes
}

#[test]
fn stitching_keeps_every_entry_and_gives_the_statistics_of_recoding() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let (leaf, codecs) = (random_leaf(random), &mut random_codecs(random));
        let mut parts: Vec<_> = (0..random.usize(1..5)).map(|_| random_rows(random, leaf)).collect();
        if seed % 5 == 0 {
            // A long page is translated alone, and short ones are joined.
            let long = random.usize(..parts.len());
            parts[long] = parts[long].iter().cycle().take(20_000).cloned().collect();
        }
        let chunks: Vec<_> = parts.iter().map(|rows| encoded(leaf, rows, codecs)).collect();
        assert!(chunks.iter().all(|chunk| can_stitch(leaf, chunk, codecs.output)));
        let mut joined = stitch(leaf, chunks, codecs).unwrap();
        joined.pages = read_pages(&serialised(&joined).into(), joined.summary.entries, None).unwrap();
        assert_eq!(entries(leaf, &joined, codecs), parts.concat().concat(), "seed {seed}");
        assert_eq!(joined.summary, encoded(leaf, &parts.concat(), codecs).summary, "seed {seed}");
    }
}

#[test]
fn recoding_keeps_just_the_wanted_rows() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let (leaf, codecs) = (random_leaf(random), &mut random_codecs(random));
        let rows = random_rows(random, leaf);
        let cuts: std::collections::BTreeSet<_> =
            (0..random.usize(2..40)).map(|_| random.u64(..=rows.len() as u64)).collect();
        let wanted: Vec<_> = Vec::from_iter(cuts).chunks_exact(2).map(|cut| cut[0]..cut[1]).collect();
        let source = if random.bool() { encoded(leaf, &rows, codecs) } else { plain_chunk(leaf, &rows, codecs) };
        let kept = recode(leaf, &source, rows.len(), &wanted, codecs).unwrap();
        let expected: Vec<_> = wanted.into_iter().flatten().flat_map(|row| rows[row as usize].clone()).collect();
        assert_eq!(entries(leaf, &kept, codecs), expected, "seed {seed}");
    }
}

#[test]
fn picked_rows_come_in_their_order_also_after_a_spill() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let (leaf, codecs) = (random_leaf(random), &mut random_codecs(random));
        let parts: Vec<_> = (0..random.usize(1..4)).map(|_| random_rows(random, leaf)).collect();
        let mut sources = Vec::new();
        for rows in &parts {
            let chunk = if random.bool() { encoded(leaf, rows, codecs) } else { plain_chunk(leaf, rows, codecs) };
            let all = 0..rows.len() as u64;
            let mut column = Decoded::new(leaf);
            column.push_chunk(&chunk, &Rows { leaf, levels: None, count: all.end, wanted: &[all] }, codecs).unwrap();
            let mut spilled = Vec::new();
            column.write_to(&mut spilled);
            let mut column = Decoded::read_from(leaf, &mut &spilled[..]).unwrap();
            column.index_rows();
            sources.push(column);
        }
        let mut picks = Vec::new();
        for _ in 0..50 {
            let source = random.usize(..parts.len());
            let first = random.usize(..parts[source].len());
            let rows = (first..parts[source].len()).take(random.usize(1..5));
            picks.extend(rows.map(|row| Pick { source: source as u32, row: row as u32 }));
        }
        let mut picked = Decoded::new(leaf);
        for batch in picks.chunks(30) {
            picked.push_picked(&sources.iter().collect::<Vec<_>>(), batch).unwrap();
        }
        let expected: Vec<_> =
            picks.iter().flat_map(|pick| parts[pick.source as usize][pick.row as usize].clone()).collect();
        assert_eq!(picked.rows(), picks.len());
        assert_eq!(entries(leaf, &picked.encode(codecs).unwrap(), codecs), expected, "seed {seed}");
        if !leaf.is_repeated() {
            picked.for_each_value(|row, value| assert_eq!(value, expected[row].2.as_deref(), "seed {seed}"));
        }
    }
}

#[test]
fn damaged_chunks_give_an_error_or_a_chunk_of_bounded_size() {
    let (mut refused, mut accepted) = (0, 0);
    for seed in 0..400 {
        let random = &mut Rng::with_seed(seed);
        let leaf = random_leaf(random);
        // Compression would hide most damage from the decoders.
        let codecs = &mut if seed % 4 == 0 {
            random_codecs(random)
        } else {
            Codecs::new(Codec::named("uncompressed").unwrap(), 0)
        };
        let (rows, other) = (random_rows(random, leaf), random_rows(random, leaf));
        let (sound, first) = (encoded(leaf, &rows, codecs), encoded(leaf, &other, codecs));
        for _ in 0..60 {
            let mut bytes = serialised(&sound);
            for _ in 0..random.usize(1..4) {
                let reach = if random.bool() { bytes.len() } else { bytes.len().min(48) };
                bytes[random.usize(..reach)] = [0, 0x7f, 0x80, 0xff, random.u8(..)][random.usize(..5)];
            }
            let Ok(pages) = read_pages(&Bytes::from(bytes), sound.summary.entries, None) else { continue };
            let (chunk, all) = (Chunk { pages, ..sound.clone() }, 0..rows.len() as u64);
            let recoded = recode(leaf, &chunk, rows.len(), &[all], codecs).ok();
            let stitched =
                can_stitch(leaf, &chunk, codecs.output).then(|| stitch(leaf, vec![first.clone(), chunk], codecs).ok());
            for result in [recoded, stitched.flatten()] {
                assert!(result.as_ref().is_none_or(|chunk| chunk.bytes() < 1 << 20), "seed {seed}");
                *(if result.is_some() { &mut accepted } else { &mut refused }) += 1;
            }
        }
    }
    assert!(refused > 2000 && accepted > 2000, "{refused} refused, {accepted} accepted");
}

#[test]
fn a_page_is_not_given_the_memory_that_it_claims() {
    for name in ["snappy", "zstd", "lz4", "gzip", "brotli"] {
        let (mut codecs, mut buffer) = (Codecs::new(Codec::named(name).unwrap(), 1), Vec::new());
        let page = codecs.page(PageKind::Dictionary, 1, encoding::PLAIN, &[7; 100]).unwrap();
        assert_eq!(codecs.decompress(codecs.output, &page.body, 100, &mut buffer), Ok(&[7; 100][..]));
        assert!(codecs.decompress(codecs.output, &page.body, page::MAX_PAGE_BYTES, &mut buffer).is_err());
        assert!(buffer.capacity() < 1 << 16, "{name}");
    }
}

#[test]
fn a_page_past_the_limit_is_refused_by_its_header() {
    let uncompressed_size = page::MAX_PAGE_BYTES + 1;
    let page = Page { kind: PageKind::Dictionary, entries: 1, encoding: 0, uncompressed_size, body: Bytes::new() };
    let bytes = serialised(&Chunk { pages: vec![page], ..Chunk::default() });
    assert!(read_pages(&bytes.into(), 1, None).unwrap_err().to_string().contains("the limit is"));
}

#[test]
fn a_sealed_module_opens_only_whole_and_with_its_key() {
    let [cipher, other] = [(); 2].map(|()| Cipher::new(&Key::generate().unwrap()).unwrap());
    let mut sealed = Vec::new();
    cipher.seal(b"secret", &mut sealed).unwrap();
    let open = |cipher: &Cipher, sealed: &[u8]| cipher.open(&mut thrift::Cursor::new(sealed, "a module")).ok();
    assert_eq!(open(&cipher, &sealed).as_deref(), Some(&b"secret"[..]));
    assert_eq!(open(&other, &sealed), None);
    sealed[18] ^= 1;
    assert_eq!(open(&cipher, &sealed), None);
}
