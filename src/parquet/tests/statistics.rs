//! Bounds and counts, as they are computed and as they are written.

use fastrand::Rng;
use parquet::basic::Type as Physical;

use super::samples::*;
use crate::parquet::chunks::{Bounds, Summary};
use crate::parquet::leaf::Leaf;
use crate::parquet::order::Order;
use crate::parquet::stitch::{ChunkBuilder, Trust};

fn summary(leaf: Leaf, values: impl IntoIterator<Item = Vec<u8>>) -> Summary {
    Style::PLAIN.write(leaf, &flat_rows(values), &mut codecs("snappy")).summary
}

#[test]
fn the_bounds_of_byte_arrays_are_their_least_and_greatest() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let mut values = vec![Vec::new(); 20];
        for value in &mut values {
            value.extend((0..random.usize(..12)).map(|_| choose(random, &[0, 0, 0, 255])));
        }
        let min = values.iter().min().unwrap().clone();
        let max = values.iter().max().unwrap().clone();
        let found = summary(leaf(Physical::BYTE_ARRAY, 0, Order::Bytes), values);
        assert_eq!(found.bounds, Bounds::Known { min, max, exact: true }, "seed {seed}");
    }
}

#[test]
fn bounds_that_were_cut_are_not_exact() {
    let found = summary(leaf(Physical::BYTE_ARRAY, 0, Order::Bytes), [vec![b'a'; 300]]);
    let max = [vec![b'a'; 255], vec![b'b']].concat();
    assert_eq!(found.bounds, Bounds::Known { min: vec![b'a'; 256], max, exact: false });
}

#[test]
fn a_zero_is_written_as_negative_for_the_minimum_and_positive_for_the_maximum() {
    let double = leaf(Physical::DOUBLE, 8, Order::Float);
    for zero in [0.0f64, -0.0] {
        let written = summary(double, [zero.to_le_bytes().into()]).for_footer(double, None);
        assert_eq!(written.min_bytes_opt().unwrap(), (-0.0f64).to_le_bytes());
        assert_eq!(written.max_bytes_opt().unwrap(), 0.0f64.to_le_bytes());
    }
}

#[test]
fn a_float_of_two_bytes_has_no_bounds() {
    let half = leaf(Physical::FIXED_LEN_BYTE_ARRAY, 2, Order::Float);
    assert_eq!(summary(half, [vec![0, 0x3c], vec![0, 0xc0]]).bounds, Bounds::Unknown);
}

#[test]
fn the_nulls_in_a_list_are_counted_whatever_the_footer_says() {
    let list = Leaf { max_definition: 4, max_repetition: 1, ..leaf(Physical::INT32, 4, Order::Signed) };
    let entry = |repetition, definition| Entry { repetition, definition, value: (definition == 4).then(|| vec![0; 4]) };
    let rows = vec![vec![entry(0, 4), entry(1, 2)]; 1000];
    for name in ["snappy", "zstd"] {
        let codecs = &mut codecs(name);
        let mut chunk = Style::PLAIN.write(list, &rows, codecs);
        chunk.summary.nulls = Some(2000);
        let all = 0..1000;
        let mut builder = ChunkBuilder::new(list, everything(codecs));
        let copy = builder.copy(&chunk, &whole(list, &all), Trust::Writer, codecs).unwrap().unwrap();
        assert_eq!(copy.summary.nulls, Some(1000));
        builder.stitch(&chunk, &whole(list, &all), Trust::Writer, codecs).unwrap();
        assert_eq!(builder.finish(codecs).unwrap().summary.nulls, Some(1000));
    }
}
