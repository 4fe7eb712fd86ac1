//! Sound bytes are changed at random and parsed. No parser may panic, or give far more than it was given.
//! `FUZZ_SEEDS` sets the number of sound inputs.

use std::sync::Arc;

use fastrand::Rng;
use parquet::basic::Type as Physical;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;
use roaring::RoaringTreemap;

use super::samples::*;
use crate::model::{Error, Result};
use crate::parquet::chunks::Chunk;
use crate::parquet::cursor::Cursor;
use crate::parquet::encoding::delta;
use crate::parquet::encoding::rle::{self, Runs};
use crate::parquet::order::Order;
use crate::parquet::pages::{read_pages, snappy_reader};
use crate::parquet::stitch::{ChunkBuilder, Trust};
use crate::parquet::{footer, puffin};

const CHANGES_OF_EACH: usize = 20;

fn change(random: &mut Rng, sound: &[u8]) -> Vec<u8> {
    let mut bytes = sound.to_vec();
    for _ in 0..random.usize(1..4) {
        if bytes.is_empty() {
            break;
        }
        // Headers come first, and are where a change does most.
        let reach = if random.bool() { bytes.len() } else { bytes.len().min(48) };
        let at = random.usize(..reach);
        match random.u8(..10) {
            0 => bytes.truncate(at),
            1 => _ = bytes.remove(at),
            2 => _ = bytes.splice(at..at, [0xff; 9].into_iter().take(random.usize(1..10))),
            3..=5 => bytes[at] = choose(random, &[0, 0x7f, 0x80, 0xff]),
            _ => bytes[at] ^= 1 << random.u8(..8),
        }
    }
    bytes
}

/// `prepare` gives sound bytes and their parser, which must accept them.
fn fuzz<P: FnMut(&[u8]) -> Result<()>>(prepare: impl Fn(&mut Rng) -> (Vec<u8>, P)) {
    let seeds = std::env::var("FUZZ_SEEDS").map_or(300, |seeds| seeds.parse().unwrap());
    let mut refused = 0;
    for seed in 0..seeds {
        let random = &mut Rng::with_seed(seed);
        let (sound, mut parse) = prepare(random);
        assert_eq!(parse(&sound), Ok(()), "seed {seed}");
        for _ in 0..CHANGES_OF_EACH {
            let bytes = change(random, &sound);
            match Error::catch(|| parse(&bytes)) {
                Ok(()) => {}
                Err(Error::Format(_)) => refused += 1,
                Err(other) => panic!("seed {seed}: {other}"),
            }
        }
    }
    assert!(refused > seeds, "only {refused} changes were refused");
}

/// What is built from a chunk that passed for sound must itself be sound, or the damage has spread.
#[test]
fn fuzz_pages() {
    fuzz(|random| {
        let leaf = random_leaf(random);
        // Compression would hide most changes from the decoders.
        let mut codecs = if random.bool() { random_codecs(random) } else { codecs("uncompressed") };
        let count = choose(random, &[1, 40, 40, 1100]);
        let rows = random_rows(random, leaf, count);
        let sound = Style { checksums: false, ..Style::random(random) }.write(leaf, &rows, &mut codecs);
        let bytes = serialised(&sound);
        let parse = move |bytes: &[u8]| {
            let pages = read_pages(&bytes.to_vec().into(), sound.summary.entries, None)?;
            let chunk = Chunk { pages, ..sound.clone() };
            let all = 0..count as u64;
            let mut builder = ChunkBuilder::new(leaf, everything(&codecs));
            let copied = builder.copy(&chunk, &whole(leaf, &all), Trust::Writer, &mut codecs);
            let trusted = builder.stitch(&chunk, &whole(leaf, &all), Trust::Writer, &mut codecs);
            if trusted.is_ok() || matches!(copied, Ok(Some(_))) {
                assert!(chunk.check(leaf, all.end, &mut codecs).is_ok(), "what was validated cannot be decoded");
            }
            builder.start(leaf, everything(&codecs));
            builder.stitch(&sound, &whole(leaf, &all), Trust::Nothing, &mut codecs).unwrap();
            builder.stitch(&chunk, &whole(leaf, &all), Trust::Nothing, &mut codecs)?;
            let mut built = builder.finish(&mut codecs).unwrap();
            built.pages = read_pages(&serialised(&built).into(), built.summary.entries, None).unwrap();
            assert_eq!(built.check(leaf, 2 * all.end, &mut codecs).as_ref(), Ok(&built.summary));
            assert!(built.bytes() < 1 << 20 && entries(leaf, &built, &mut codecs).starts_with(&rows.concat()));
            copied.and(trusted).map(drop)
        };
        (bytes, parse)
    });
}

/// The `snap` crate is the judge.
#[test]
fn fuzz_snappy() {
    fuzz(|random| {
        let mut plain = vec![0];
        for _ in 0..choose(random, &[1, 30, 600]) {
            let (longest, furthest) = (choose(random, &[8, 40, 300]), choose(random, &[9, 3000, 70_000]));
            let length = random.usize(1..longest);
            let distance = random.usize(1..=plain.len().min(furthest));
            let is_copy = random.bool();
            for _ in 0..length {
                plain.push(if is_copy { plain[plain.len() - distance] } else { random.u8(..) });
            }
        }
        let sound = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
        let wanted = random.usize(..=plain.len());
        let parse = move |stream: &[u8]| {
            let size = plain.len();
            let is_sound = snap::raw::Decoder::new().decompress(stream, &mut plain) == Ok(size);
            let mut out = vec![0; size + snappy_reader::SLACK];
            assert_eq!(snappy_reader::check(stream, size).is_ok(), is_sound);
            assert_eq!(snappy_reader::decompress(stream, size, &mut out).is_ok(), is_sound);
            assert!(!is_sound || out[..size] == plain);
            snappy_reader::read_start(stream, size, wanted, &mut out)?;
            assert!(!is_sound || out == plain[..wanted]);
            snappy_reader::check(stream, size)
        };
        (sound, parse)
    });
}

#[test]
fn fuzz_rle() {
    fuzz(|random| {
        let width = random.u8(1..32);
        let mut values = Vec::new();
        for _ in 0..random.usize(1..40) {
            values.extend(std::iter::repeat_n(random.u32(..1 << width), choose(random, &[1, 1, 9, 70])));
        }
        let mut sound = vec![width];
        rle::encode(&mut sound, width, &values);
        let original = sound.clone();
        let parse = move |bytes: &[u8]| {
            let mut cursor = Cursor::new(bytes, "a run");
            let runs = Runs { width: cursor.byte()?, bytes: cursor.rest, count: values.len() };
            let mut found = Vec::new();
            rle::decode(runs, 1 << width, "a run", &mut found, |value| value)?;
            assert!(found.len() == values.len() && (bytes != original || found == values));
            Ok(())
        };
        (sound, parse)
    });
}

#[test]
fn fuzz_delta() {
    fuzz(|random| {
        let shift = random.u32(..64);
        let values: Vec<i64> = (0..choose(random, &[1, 2, 33, 300, 2100])).map(|_| random.i64(..) >> shift).collect();
        let mut sound = Vec::new();
        delta::encode(&mut sound, values.iter().copied(), false);
        let original = sound.clone();
        let parse = move |bytes: &[u8]| {
            let found = delta::decode(&mut Cursor::new(bytes, "deltas"), values.len())?;
            assert!(found.len() == values.len() && (bytes != original || found == values));
            Ok(())
        };
        (sound, parse)
    });
}

#[test]
fn fuzz_thrift_footers() {
    let message =
        "message m { optional int32 a = 1; optional group b (LIST) { repeated group list { optional int32 c; } } }";
    let schema = Arc::new(SchemaDescriptor::new(Arc::new(parse_message_type(message).unwrap())));
    let integers = leaf(Physical::INT32, 4, Order::Signed);
    fuzz(|random| {
        let rows = random_rows(random, integers, 5);
        let summary = Style::PLAIN.write(integers, &rows, &mut codecs("snappy")).summary;
        let mut group = RowGroupMetaData::builder(Arc::clone(&schema)).set_num_rows(5);
        for column in schema.columns() {
            let chunk = ColumnChunkMetaData::builder(Arc::clone(column)).set_num_values(random.i64(5..1000));
            group =
                group.add_column_metadata(chunk.set_statistics(summary.for_footer(integers, None)).build().unwrap());
        }
        let mut sound =
            footer::write(&schema, 1, vec![group.build().unwrap(); random.usize(1..4)], Default::default(), None)
                .unwrap();
        sound.truncate(sound.len() - footer::TAIL);
        let reader = footer::FooterParser::default();
        (sound, move |bytes: &[u8]| reader.read(bytes, None).map(drop))
    });
}

/// A vector of these bytes, with a checksum that fits them, so that a change reaches the bitmap's parser.
fn vector(bitmap: &[u8]) -> Vec<u8> {
    let checked = [&[0xd1, 0xd3, 0x39, 0x64], bitmap].concat();
    [&(checked.len() as u32).to_be_bytes(), &checked[..], &crc32fast::hash(&checked).to_be_bytes()].concat()
}

fn random_bitmap(random: &mut Rng) -> Vec<u8> {
    let reach = choose(random, &[100, 1 << 20, 1 << 34]);
    let mut positions: RoaringTreemap = (0..random.usize(..50)).map(|_| random.u64(..reach)).collect();
    positions.insert_range(0..choose(random, &[0, 5000]));
    let mut bytes = Vec::new();
    positions.serialize_into(&mut bytes).unwrap();
    bytes
}

#[test]
fn fuzz_puffin_vectors() {
    fuzz(|random| (random_bitmap(random), |bitmap: &[u8]| puffin::read(&vector(bitmap)).map(drop)));
}

#[test]
fn fuzz_puffin_files() {
    fuzz(|random| {
        let blob = vector(&random_bitmap(random));
        let described = serde_json::json!({"blobs": [{
            "type": "deletion-vector-v1", "offset": 4, "length": blob.len(),
            "properties": {"ducklake-snapshot-id": "7"},
        }]});
        let footer = described.to_string().into_bytes();
        let length = (footer.len() as u32).to_le_bytes();
        let file = [b"PFA1", &blob[..], b"PFA1", &footer, &length, &[0; 4], b"PFA1"].concat();
        (file, |bytes: &[u8]| puffin::read(bytes).map(drop))
    });
}
