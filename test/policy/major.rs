use lake_compactor::model::size::MB;
use lake_compactor::model::{Candidate, Kind, Plan, Stated};
use lake_compactor::policy::{BinPack, ConfiguredPolicy, Major, Policy};

use crate::files::*;

fn dirty(megabytes: u64, deleted: u64) -> Candidate {
    Candidate { deleted, ..file(megabytes * MB, 0) }
}

fn rewrite(files: &[Candidate]) -> Plan {
    Major { delete_threshold: 0.2, erases_dropped_columns: false, sizes: BinPack::with_target(500 * MB) }
        .plan(files, at(0))
}

/// Each group's kind and length under the default policy, a day after the last write.
fn chosen(files: &[Candidate], major: bool) -> Vec<(Kind, usize)> {
    let settings = Stated { major: Some(major), target_file_size: Some(500 * MB), ..Stated::default() };
    let plan = ConfiguredPolicy::new(&settings.or_defaults()).map(|chosen| chosen.policy.plan(files, at(24 * HOUR)));
    plan.iter().flat_map(|plan| &plan.groups).map(|group| (group.kind, group.files.len())).collect()
}

#[test]
fn a_rewrite_takes_files_at_the_threshold_with_their_small_neighbours() {
    let plan = rewrite(&[dirty(450, 199), dirty(450, 200), dirty(10, 0), dirty(450, 0)]);
    assert_eq!(groups(&plan), [[1, 2]]);
    assert_left(&plan, 0, "under delete_threshold (0.2)");
    assert_left(&plan, 3, "no deleted rows");
}

#[test]
fn a_rewrite_packs_by_live_bytes_across_every_barrier() {
    let other = Candidate { era: 1, unmergeable: true, ..holding(dirty(450, 500), [1]) };
    assert_eq!(groups(&rewrite(&[holding(dirty(450, 500), [1]), other])), [[0, 1]]);
}

#[test]
fn a_rewrite_leaves_clean_small_files_alone() {
    assert!(rewrite(&sized(&[1, 1, 1])).groups.is_empty());
}

#[test]
fn a_policy_rewrites_a_dirty_file_without_dragging_in_a_large_neighbour() {
    assert_eq!(chosen(&[dirty(300, 0), dirty(2, 500)], true), [(Kind::Major, 1)]);
    assert_eq!(chosen(&[dirty(300, 0), dirty(2, 500)], false), []);
}

#[test]
fn a_merge_that_is_due_reclaims_a_dirty_input_on_the_way() {
    assert_eq!(chosen(&[dirty(2, 0), dirty(2, 500), dirty(2, 0)], true), [(Kind::Major, 3)]);
    assert_eq!(chosen(&[dirty(2, 0), dirty(2, 100), dirty(2, 0)], true), [(Kind::Minor, 3)]);
}

#[test]
fn files_that_only_a_major_may_join_get_one_once_they_pile_up() {
    let barriers: [fn(u32) -> Candidate; 3] = [
        |_| holding(file(MB, 0), [7]),
        |era| Candidate { era, ..file(MB, 0) },
        |_| Candidate { unmergeable: true, ..dirty(1, 1) },
    ];
    for barrier in barriers {
        let files: Vec<_> = (0..4).map(barrier).collect();
        assert_eq!(chosen(&files, true), [(Kind::Major, 4)]);
        assert_eq!(chosen(&files[..3], true), []);
        assert_eq!(chosen(&files, false), []);
    }
}

#[test]
fn one_schema_change_needs_no_major() {
    let files: Vec<_> = (0..10).map(|number| Candidate { era: number / 5, ..file(MB, 0) }).collect();
    assert_eq!(chosen(&files, true), [(Kind::Minor, 5), (Kind::Minor, 5)]);
}
