//! Sorts keys in memory, a few of their bytes at a time.

use super::key_bytes::KeyBytes;
use crate::parquet::shared_prefix;

/// So few keys are sorted by comparing them whole.
const FEW_KEYS: usize = 16;

/// The numbers of the keys, in the keys' order. Equal keys keep theirs.
///
/// A key's *head* is its next bits from where the keys first differ. A head and a number fit one integer, and those sort
/// several times faster than keys. Keys with one head are then sorted in the same way, by their later bytes.
pub fn sorted_numbers(keys: &KeyBytes) -> Vec<usize> {
    let number_mask = keys.count().next_power_of_two() as u64 - 1;
    let whole_head_bytes = number_mask.leading_zeros() as usize / 8;
    let number_of = |entry: &u64| (entry & number_mask) as usize;
    let mut entries = Vec::from_iter(0..keys.count() as u64);
    // Ranges of the entries, each with the count of bytes in which their keys are alike. Lacking bytes count as zeros.
    let mut unsorted = vec![(0..entries.len(), 0)];
    while let Some((range, alike)) = unsorted.pop() {
        let group = &mut entries[range.clone()];
        let rest_of = |entry: &u64| keys.get(number_of(entry)).get(alike..).unwrap_or_default();
        if group.len() <= FEW_KEYS || group.iter().all(|entry| rest_of(entry).is_empty()) {
            group.sort_by_key(|entry| keys.get(number_of(entry)));
            continue;
        }
        let start = alike + shared_length(group.iter().map(rest_of));
        for entry in &mut *group {
            *entry = keys.eight_from(number_of(entry), start) & !number_mask | *entry & number_mask;
        }
        // This sort gains from keys that are in order already.
        group.sort();
        let mut first = range.start;
        for ties in group.chunk_by(|one, other| one ^ other <= number_mask) {
            if ties.len() > 1 {
                unsorted.push((first..first + ties.len(), start + whole_head_bytes));
            }
            first += ties.len();
        }
    }
    entries.into_iter().map(|entry| number_of(&entry)).collect()
}

/// How many bytes all of these begin with.
fn shared_length<'a>(mut keys: impl Iterator<Item = &'a [u8]>) -> usize {
    let first = keys.next().unwrap_or_default();
    let mut shared = first.len();
    while shared > 0
        && let Some(key) = keys.next()
    {
        shared = shared_prefix(&first[..shared], key);
    }
    shared
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_of_any_length_and_likeness_are_sorted_and_equal_ones_keep_their_order() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let longest = random.usize(1..40);
            let one_in = random.u8(1..30);
            let mut keys = KeyBytes::default();
            for _ in 0..random.choice([0, 1, 17, 255, 256, 257, 3000]).unwrap() {
                let length = random.usize(longest / 2..=longest);
                keys.bytes.extend((0..length).map(|_| if random.u8(..one_in) == 0 { random.u8(..) } else { 0 }));
                keys.end_key();
            }
            let mut expected = Vec::from_iter(0..keys.count());
            expected.sort_by_key(|&number| keys.get(number));
            assert_eq!(sorted_numbers(&keys), expected, "seed {seed}");
        }
    }
}
