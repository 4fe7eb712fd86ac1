use lake_compactor::model::size::{KB, MB};
use lake_compactor::model::{Candidate, Plan, Settings, Tier, Timestamp};
use lake_compactor::policy::{BinPack, Policy, Tiered, worth};

use crate::files::*;

fn plan_at(files: &[Candidate], now: Timestamp) -> Plan {
    Tiered::new(&Settings::default().tiers, &BinPack::with_target(512 * MB)).plan(files, now)
}

fn plan(files: &[Candidate]) -> Plan {
    plan_at(files, just_after(files))
}

#[test]
fn a_tier_is_due_when_its_files_fill_its_target() {
    for (size, count, target) in [(MB / 2, 20, 10 * MB), (5 * MB, 10, 50 * MB), (40 * MB, 5, 200 * MB)] {
        let early = plan(&stream(count - 1, size, 60));
        assert!(early.groups.is_empty());
        assert_left(&early, 0, "is due at");
        let full = plan(&stream(count, size, 60));
        assert_eq!((group_lengths(&full), full.groups[0].target), (vec![count as usize], target));
    }
}

#[test]
fn a_tier_is_due_when_it_has_too_many_files() {
    assert!(plan(&stream(24, KB, 60)).groups.is_empty());
    assert_eq!(&*plan(&stream(25, KB, 60)).groups[0].reason, "there are 25 or more files under 1 MB");
}

#[test]
fn a_quiet_partition_is_finished_across_tiers() {
    let files = [file(20 * MB, 0), file(8 * MB, 60), file(8 * MB, 120), file(KB, 180), file(60 * MB, 240)];
    assert!(plan_at(&files, at(240 + 599)).groups.is_empty());
    let plan = plan_at(&files, at(240 + 600));
    assert_eq!(groups(&plan), [[0, 1, 2, 3]]);
    assert!(plan.groups[0].reason.contains("gone quiet"));
    assert_left(&plan, 4, "reached max_file_size (50 MB)");
}

#[test]
fn a_slow_stream_is_not_taken_for_a_quiet_one() {
    let files = stream(3, KB, HOUR);
    assert!(plan_at(&files, at(4 * HOUR)).groups.is_empty());
    assert_eq!(group_lengths(&plan_at(&files, at(5 * HOUR))), [3]);
}

#[test]
fn a_backlog_goes_straight_to_the_top_tier() {
    let files = stream(1000, 490 * KB, 60);
    let plan = plan(&files);
    let outputs: Vec<_> = plan.groups.iter().map(|group| worth::cost(&files, group) / MB).collect();
    assert_eq!(outputs, [196, 196, 49, 49]);
}

#[test]
fn users_tiers_replace_the_defaults() {
    let tiers = [Tier { max_file_size: 10 * KB, target_file_size: 40 * KB }];
    let plan = Tiered::new(&tiers, &BinPack::with_target(MB)).plan(&stream(9, 9 * KB, 1), at(8));
    assert_eq!(group_lengths(&plan), [4, 4]);
}
