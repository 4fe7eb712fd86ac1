use lake_compactor::model::size::{KB, MB};
use lake_compactor::model::{Candidate, Plan};
use lake_compactor::policy::{BinPack, Policy};

use crate::files::*;

fn plan(files: &[Candidate]) -> Plan {
    BinPack::with_target(500 * MB).plan(files, at(0))
}

#[test]
fn a_nearly_full_file_is_left_alone_and_small_ones_are_packed() {
    let plan = plan(&sized(&[10, 450, 50, 100]));
    assert_eq!(groups(&plan), [[0, 2, 3]]);
    assert_left(&plan, 1, "reached max_file_size (375 MB)");
}

#[test]
fn outputs_take_neighbours_in_order() {
    assert_eq!(groups(&plan(&sized(&[200, 200, 200, 200, 50]))), [vec![0, 1], vec![2, 3, 4]]);
}

#[test]
fn tiny_files_are_packed_by_their_weight_without_footers() {
    let files = vec![Candidate { weight: KB, footer: 9 * KB, ..file(10 * KB, 0) }; 150];
    assert_eq!(group_lengths(&BinPack::with_target(100 * KB).plan(&files, at(0))), [91, 59]);
}

#[test]
fn a_large_file_is_not_rewritten_for_little_growth() {
    let plan = plan(&sized(&[100, 5, 5]));
    assert_eq!(groups(&plan), [[1, 2]]);
    assert_left(&plan, 0, "min_growth");
}

#[test]
fn a_file_under_a_megabyte_is_rewritten_for_any_growth() {
    assert_eq!(groups(&plan(&[file(900 * KB, 0), file(KB, 0)])), [[0, 1]]);
}

#[test]
fn small_files_find_each_other_past_large_ones() {
    assert_eq!(groups(&plan(&sized(&[310, 310, 310, 120, 120]))), [[3, 4]]);
}

#[test]
fn min_file_size_and_min_input_files_hold() {
    let policy = BinPack { min_file_size: 2 * MB, min_input_files: 3, ..BinPack::with_target(500 * MB) };
    let plan = policy.plan(&sized(&[1, 2, 2]), at(0));
    assert_left(&plan, 0, "smaller than min_file_size (2 MB)");
    assert_left(&plan, 1, "only 2 files fit together, and min_input_files is 3");
}

#[test]
fn eras_are_merged_apart() {
    let files = [0, 1, 0, 1, 2].map(|era| Candidate { era, ..file(MB, 0) });
    let plan = plan(&files);
    assert_eq!(groups(&plan), [[0, 2], [1, 3]]);
    assert_left(&plan, 4, "a column was added or widened");
}

#[test]
fn two_versions_of_a_row_never_meet() {
    let plan = plan(&[holding(file(MB, 0), 0..10), holding(file(MB, 0), [3]), holding(file(MB, 0), 10..20)]);
    assert_eq!(groups(&plan), [[0, 2]]);
    assert_left(&plan, 1, "two versions of one row");
    assert_left(&plan, 1, "snapshot expiry or a major compaction");
}

#[test]
fn an_unmergeable_file_joins_nothing() {
    let mut unmergeable = file(MB, 0);
    unmergeable.keep_from_merging("it has deletion vectors");
    let plan = plan(&[unmergeable, file(MB, 0), file(MB, 0)]);
    assert_eq!(groups(&plan), [[1, 2]]);
    assert_left(&plan, 0, "deletion vectors");
}

#[test]
fn a_barrier_is_not_blamed_where_the_files_would_not_fit_together_anyway() {
    let files = [file(70 * MB, 0), Candidate { era: 1, ..file(70 * MB, 0) }];
    assert_left(&BinPack::with_target(100 * MB).plan(&files, at(0)), 0, "no other small file is left that fits");
}
