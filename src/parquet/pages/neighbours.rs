//! Snappy's elements for plain values, where each value copies from just one earlier value.
//!
//! Ids, times and sorted text differ from their neighbours in a few bytes, and a general search finds little more.
//! Without that search they are compressed several times faster. So are prices and other decimal fractions.

use std::hint::select_unpredictable;

use parquet::basic::Type as Physical;

use super::snappy::{put_literal, start_with};
use crate::parquet::cursor;
use crate::parquet::leaf::Leaf;
use crate::parquet::order::shared_prefix;

/// So many bytes of a page are compressed in both ways, to choose one.
const TRIAL_BYTES: usize = 16 << 10;
/// A shorter page is not worth a trial.
const FEWEST_BYTES: usize = 4 * TRIAL_BYTES;
/// How much larger the page may become than a general search would make it.
const TOLERANCE: f64 = 1.05;

/// The lengths that a copy of two bytes can have, and its longest distance.
const SHORTEST_COPY: usize = 4;
const LONGEST_SHORT_COPY: usize = 11;
const FURTHEST_SHORT_COPY: usize = 2047;
/// The same for a copy of three bytes.
const LONGEST_COPY: usize = 64;
const FURTHEST_COPY: usize = 65_535;

/// The stream of a page with these levels and values. `None` where a general search finds more.
pub fn compress(general: &mut snap::raw::Encoder, leaf: Leaf, levels: &[u8], values: &[u8]) -> Option<Vec<u8>> {
    let ways: &[PutValues] = match leaf.width {
        _ if values.len() < FEWEST_BYTES => return None,
        0 => &[put_byte_arrays],
        8 if leaf.physical == Physical::DOUBLE => &[put_fractions, put_words],
        8 => &[put_words],
        _ => return None,
    };
    let general_bytes = general.compress_vec(&values[..TRIAL_BYTES]).ok()?.len();
    let highest_ratio = TOLERANCE * general_bytes as f64 / TRIAL_BYTES as f64;
    ways.iter().find_map(|&put_values| compress_with(put_values, highest_ratio, levels, values))
}

/// Appends the elements of the values within so many bytes, and gives the bytes that they cover.
type PutValues = fn(out: &mut Vec<u8>, values: &[u8], most: usize) -> usize;

/// `None` if the elements would take more than this share of the values' bytes.
fn compress_with(put_values: PutValues, highest_ratio: f64, levels: &[u8], values: &[u8]) -> Option<Vec<u8>> {
    let mut trial = Vec::new();
    let tried = put_values(&mut trial, values, TRIAL_BYTES);
    if trial.len() as f64 > highest_ratio * tried as f64 {
        return None;
    }
    let most_bytes = (highest_ratio * values.len() as f64) as usize;
    let mut stream = start_with(levels, values.len());
    let start = stream.len();
    stream.reserve_exact(most_bytes);
    let covered = put_values(&mut stream, values, values.len());
    // The rest of the page may be unlike its start.
    if covered == values.len() && stream.len() - start <= most_bytes { Some(stream) } else { None }
}

fn short_copy(length: usize, distance: usize) -> [u8; 2] {
    [((distance >> 8) << 5 | (length - SHORTEST_COPY) << 2 | 1) as u8, distance as u8]
}

fn long_copy(length: usize, distance: usize) -> [u8; 3] {
    [((length - 1) << 2 | 2) as u8, distance as u8, (distance >> 8) as u8]
}

/// Near numbers have their last bytes in common.
fn put_words(out: &mut Vec<u8>, values: &[u8], most: usize) -> usize {
    let (words, _) = values[..most].as_chunks::<8>();
    let mut previous = None;
    for bytes in words {
        let word = u64::from_le_bytes(*bytes);
        let shared = previous.map_or(0, |previous: u64| ((word ^ previous) | 1).leading_zeros() as usize / 8);
        previous = Some(word);
        if shared < SHORTEST_COPY {
            put_literal(out, bytes);
            continue;
        }
        // A literal's tag, the value's own bytes and the copy fit one word, which is quicker to append than its parts.
        let own = 8 - shared;
        let tag = (own as u64 - 1) << 2;
        let own_bytes = word & ((1 << (8 * own)) - 1);
        let copy = u64::from(u16::from_le_bytes(short_copy(shared, 8)));
        let end = out.len() + 1 + own + 2;
        out.extend_from_slice(&(tag | own_bytes << 8 | copy << (8 * (1 + own))).to_le_bytes());
        out.truncate(end);
    }
    8 * words.len()
}

/// The first five bytes of a double such as 19.99 follow from its fraction and its magnitude, so an earlier one has
/// them too. The last byte of the double before it is mostly alike as well, so each word begins with that byte.
fn put_fractions(out: &mut Vec<u8>, values: &[u8], most: usize) -> usize {
    const HASH_BITS: u32 = 10;
    let Some((first_seven, others)) = values[..most].split_at_checked(7) else { return 0 };
    let (words, rest) = others.as_chunks::<8>();
    let mut latest_by_hash = [0; 1 << HASH_BITS];
    put_literal(out, first_seven);
    for (number, bytes) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*bytes);
        let hash = (word << 16).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - HASH_BITS);
        let earlier = std::mem::replace(&mut latest_by_hash[hash as usize], number);
        let distance = 8 * (number - earlier);
        let shared = ((word ^ u64::from_le_bytes(words[earlier])) | 1 << 56).trailing_zeros() as usize / 8;
        if shared < SHORTEST_COPY || !(1..=FURTHEST_COPY).contains(&distance) {
            put_literal(out, bytes);
            continue;
        }
        // As in `put_words`, both elements are appended as one word.
        let short = (cursor::word(&short_copy(shared, distance)), 2);
        let long = (cursor::word(&long_copy(shared, distance)), 3);
        let (copy, copy_bytes) = select_unpredictable(distance <= FURTHEST_SHORT_COPY, short, long);
        let own = 8 - shared;
        let literal = (own as u64 - 1) << 2 | (word >> (8 * shared)) << 8;
        let end = out.len() + copy_bytes + 1 + own;
        out.extend_from_slice(&(copy | literal << (8 * copy_bytes)).to_le_bytes());
        out.truncate(end);
    }
    put_literal(out, rest);
    most
}

/// Each byte array follows its length, and near ones have their first bytes in common.
fn put_byte_arrays(out: &mut Vec<u8>, values: &[u8], most: usize) -> usize {
    let mut previous: &[u8] = &[];
    let mut done = 0;
    while done < most
        && let Some(&length) = values[done..].first_chunk()
        && let Some(value) = values[done..].get(..4 + u32::from_le_bytes(length) as usize)
    {
        let distance = previous.len();
        let mut shared = shared_prefix(previous, value).min(LONGEST_COPY);
        if shared < SHORTEST_COPY || distance > FURTHEST_COPY {
            shared = 0;
        } else if shared <= LONGEST_SHORT_COPY && distance <= FURTHEST_SHORT_COPY {
            out.extend_from_slice(&short_copy(shared, distance));
        } else {
            out.extend_from_slice(&long_copy(shared, distance));
        }
        put_literal(out, &value[shared..]);
        previous = value;
        done += value.len();
    }
    done
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn decompressed(elements: &[u8], size: usize) -> Vec<u8> {
        let stream = [&start_with(&[], size), elements].concat();
        snap::raw::Decoder::new().decompress_vec(&stream).unwrap()
    }

    #[test]
    fn numbers_at_any_distance_from_each_other_read_back() {
        for seed in 0..50 {
            let mut random = Rng::with_seed(seed);
            let mut number = random.u64(..);
            let mut values = Vec::new();
            for _ in 0..random.usize(1..500) {
                let step = random.u64(..).checked_shr(random.u32(..=64)).unwrap_or(0);
                number = number.wrapping_add(step);
                values.extend(number.to_le_bytes());
            }
            let mut elements = Vec::new();
            assert_eq!(put_words(&mut elements, &values, values.len()), values.len());
            assert!(decompressed(&elements, values.len()) == values, "seed {seed}");
        }
    }

    #[test]
    fn doubles_of_any_likeness_and_at_any_distance_read_back() {
        for seed in 0..50 {
            let mut random = Rng::with_seed(seed);
            let distinct = 1 << random.u32(..20);
            let mut values = Vec::new();
            for _ in 0..random.usize(1..20_000) {
                let noise = if random.u8(..10) == 0 { 1 << random.u32(..64) } else { 0 };
                values.extend(((f64::from(random.u32(..distinct)) / 100.0).to_bits() ^ noise).to_le_bytes());
            }
            let mut elements = Vec::new();
            assert_eq!(put_fractions(&mut elements, &values, values.len()), values.len());
            assert!(decompressed(&elements, values.len()) == values, "seed {seed}");
        }
    }

    #[test]
    fn byte_arrays_of_any_length_and_shared_prefix_read_back() {
        let lengths = [0, 1, 7, 8, 59, 61, 300, FURTHEST_SHORT_COPY - 4, FURTHEST_SHORT_COPY - 3, FURTHEST_COPY - 3];
        for seed in 0..50 {
            let mut random = Rng::with_seed(seed);
            let mut value = Vec::new();
            let mut values = Vec::new();
            for _ in 0..100 {
                let length = if random.bool() { value.len() } else { random.choice(lengths).unwrap() };
                value.truncate(random.usize(..80));
                value.resize(length, random.u8(..));
                values.extend((value.len() as u32).to_le_bytes());
                values.extend(&value);
            }
            let mut elements = Vec::new();
            assert_eq!(put_byte_arrays(&mut elements, &values, values.len()), values.len());
            assert!(decompressed(&elements, values.len()) == values, "seed {seed}");
        }
    }

    #[test]
    fn a_page_is_left_to_the_general_search_where_that_finds_more() {
        let leaf = Leaf {
            physical: Physical::INT64,
            width: 8,
            max_definition: 1,
            max_repetition: 0,
            order: crate::parquet::order::Order::Signed,
            content: crate::parquet::content::Content::Any,
            modern: false,
        };
        let mut general = snap::raw::Encoder::new();
        let ascending: Vec<u8> = (0..50_000u64).flat_map(|row| (1 << 50 | row).to_le_bytes()).collect();
        let stream = compress(&mut general, leaf, b"levels", &ascending).unwrap();
        assert!(snap::raw::Decoder::new().decompress_vec(&stream).unwrap() == [b"levels", &ascending[..]].concat());

        let cycling: Vec<u8> = (0..50_000u64).flat_map(|row| (row % 7).to_le_bytes()).collect();
        assert!(compress(&mut general, leaf, b"levels", &cycling).is_none());
    }
}
