use lake_compactor::model::size::MB;
use lake_compactor::model::{Candidate, FileId, KeyRange, Kind, Plan, Run, Stated};
use lake_compactor::policy::layout::{Layout, Majors};
use lake_compactor::policy::{BinPack, ConfiguredPolicy, Policy, Reorganize, join_into_runs};

use crate::files::*;

const TARGET: u64 = 100 * MB;

fn spanning(low: u32, high: u32) -> Candidate {
    Candidate { ranges: vec![KeyRange::Between { low: low.into(), high: high.into() }], ..file(TARGET, 0) }
}

fn small(file: Candidate) -> Candidate {
    Candidate { size: MB, weight: MB, rows: 10, ..file }
}

/// Files side by side, each over 100 values.
fn run_of(count: u32) -> Vec<Candidate> {
    (0..count).map(|number| spanning(number * 100, number * 100 + 99)).collect()
}

fn plan(files: &[Candidate], max_overlap: Option<f64>, majors: Majors) -> Plan {
    Reorganize { layout: Layout { cluster_by: None, max_overlap, target: TARGET, majors } }.plan(files, at(0))
}

fn chosen(files: &[Candidate]) -> Vec<Vec<usize>> {
    groups(&plan(files, None, Majors::Never))
}

fn kinds(plan: &Plan) -> Vec<(Kind, usize)> {
    plan.groups.iter().map(|group| (group.kind, group.files.len())).collect()
}

#[test]
fn only_the_files_that_overlap_are_rewritten() {
    let mut files = run_of(6);
    assert!(chosen(&files).is_empty());
    files.extend([spanning(200, 299), spanning(210, 290)]);
    assert_eq!(chosen(&files), [[2, 6, 7]]);
}

#[test]
fn neighbours_that_barely_overlap_are_not_dragged_into_a_pile() {
    let mut files: Vec<_> = (0..20).map(|number| spanning(number * 1000, number * 1000 + 1005)).collect();
    files.extend([spanning(5010, 5990), spanning(5010, 5990)]);
    assert_eq!(chosen(&files), [[5, 20, 21]]);
}

#[test]
fn a_looser_limit_spares_the_big_run() {
    let mut files = run_of(10);
    files.extend(vec![small(spanning(0, 999)); 5]);
    assert_eq!(groups(&plan(&files, Some(3.0), Majors::Never)), [[10, 11, 12, 13, 14]]);
    assert!(plan(&files, Some(6.5), Majors::Never).groups.is_empty());
    assert_eq!(group_lengths(&plan(&files, None, Majors::Never)), [15]);
}

#[test]
fn files_that_share_only_a_border_or_a_single_value_are_left() {
    let files = [spanning(0, 5), spanning(5, 5), spanning(5, 5), spanning(5, 5), spanning(5, 9)];
    assert_left(&plan(&files, Some(1.0), Majors::Never), 1, "the key's values allow no less");
}

#[test]
fn files_without_bounds_are_rewritten_once() {
    let unknown = Candidate { ranges: vec![KeyRange::Unknown], ..file(TARGET, 0) };
    let of_run = |id| Candidate { run: Some(Run { first_input: FileId(id), layout: 0, steps: 1 }), ..unknown.clone() };
    assert_eq!(chosen(&[unknown.clone(), unknown.clone()]), [[0, 1]]);
    assert!(chosen(&[of_run(1), of_run(1)]).is_empty());
    assert_eq!(chosen(&[of_run(1), of_run(1), of_run(2)]), [[0, 1, 2]]);
}

#[test]
fn a_file_is_split_above_1_8_times_the_target() {
    assert_eq!(chosen(&sized(&[180, 181, 900])), [[1], [2]]);
    assert!(chosen(&[Candidate { rows: 1, ..file(900 * MB, 0) }]).is_empty());
}

#[test]
fn what_history_keeps_apart_is_joined_only_by_a_major_that_is_asked_for() {
    let barriers: [fn(Candidate, u64) -> Candidate; 2] =
        [|file, number| holding(file, [number % 2]), |file, number| Candidate { era: number as u32 / 2, ..file }];
    for barrier in barriers {
        let files: Vec<_> = (0..4).map(|number| barrier(spanning(0, 99), number)).collect();
        assert_eq!(groups(&plan(&files, None, Majors::WhereNoMergeMay)), [[0, 1], [2, 3]]);
        let major = plan(&files, None, Majors::WhereTheyGain);
        assert_eq!(kinds(&major), [(Kind::Major, 4)]);
        assert!(major.groups[0].reason.contains("has to be a major compaction"));
    }
}

#[test]
fn an_unmergeable_file_makes_its_group_major_unless_majors_are_off() {
    let files = [spanning(0, 99), Candidate { unmergeable: true, ..spanning(0, 99) }, spanning(0, 99)];
    assert_eq!(kinds(&plan(&files, None, Majors::WhereNoMergeMay)), [(Kind::Major, 3)]);
    let without = plan(&files, None, Majors::Never);
    assert_eq!(groups(&without), [[0, 2]]);
    assert_left(&without, 1, "major => true");
}

#[test]
fn on_a_stream_a_new_file_is_not_folded_into_the_big_run() {
    let settings = Stated { reorganize: Some(true), target_file_size: Some(TARGET), ..Stated::default() };
    let policy = ConfiguredPolicy::new(&settings.or_defaults()).unwrap().policy;
    let mut files = run_of(10);
    files.push(small(spanning(0, 999)));
    assert!(policy.plan(&files, at(100 * HOUR)).groups.is_empty());
    files.extend(vec![small(spanning(0, 999)); 3]);
    assert_eq!(groups(&policy.plan(&files, at(0))), [[10, 11, 12, 13]]);
}

#[test]
fn the_merges_of_a_sorted_partition_become_one_group_for_each_era() {
    let files: Vec<_> = (0..15).map(|number| Candidate { era: number / 7, ..file(30 * MB, 0) }).collect();
    let mut plan = BinPack::with_target(TARGET).plan(&files, at(0));
    assert_eq!(group_lengths(&plan), [3; 4]);
    join_into_runs(&files, &mut plan, u64::MAX);
    assert_eq!(group_lengths(&plan), [7, 7]);
    assert_eq!(plan.left.len(), 1);
}

/// A policy that compared each file with each would not get through these.
#[test]
fn fifty_thousand_files_are_reorganized_however_they_lie() {
    let shapes: [fn(u32) -> Candidate; 3] = [
        |_| spanning(0, 99),
        |number| spanning(number / 2 * 100, number / 2 * 100 + 99),
        |number| Candidate { era: number / 2, ..spanning(0, 99) },
    ];
    for shape in shapes {
        let files: Vec<_> = (0..50_000).map(shape).collect();
        assert!(plan(&files, None, Majors::Never).files_in_groups().count() > 45_000);
    }
}
