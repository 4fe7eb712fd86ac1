use lake_compactor::model::size::{KB, MB};
use lake_compactor::model::{Candidate, Plan, Settings, Timestamp};
use lake_compactor::policy::{Adaptive, BinPack, Ingestion, OlderThan, Policy};

use crate::files::*;

fn adaptive(merge_factor: f64) -> Adaptive {
    Adaptive { merge_factor, sizes: BinPack::with_target(500 * MB) }
}

fn plan(files: &[Candidate], now: Timestamp) -> Plan {
    adaptive(Settings::default().merge_factor).plan(files, now)
}

#[test]
fn it_waits_while_files_keep_coming_and_says_how_fast() {
    let plan = plan(&stream(4, MB, 60), at(240));
    assert!(plan.groups.is_empty());
    assert_left(&plan, 0, "more files are expected (the partition takes in 60 MB an hour)");
}

#[test]
fn the_same_silence_ends_a_fast_stream_and_not_a_slow_one() {
    let after_a_minute = |gap| group_lengths(&plan(&stream(4, MB, gap), at(3 * gap + 60)));
    assert_eq!((after_a_minute(2), after_a_minute(60)), (vec![4], vec![]));
}

#[test]
fn merge_factor_sets_how_many_files_gather() {
    let first_due = |factor| {
        (2..).find(|&count| !adaptive(factor).plan(&stream(count, MB, 60), at((count - 1) * 60)).groups.is_empty())
    };
    assert_eq!([3.0, 8.0, 22.0].map(first_due), [Some(3), Some(8), Some(23)]);
}

#[test]
fn larger_files_are_not_rewritten_with_every_batch_of_small_ones() {
    let mut files = stream(10, MB, 60);
    (files[0], files[1]) = (file(8 * MB, 0), file(8 * MB, 60));
    assert_eq!(groups(&plan(&files, at(540))), [Vec::from_iter(2..10)]);
}

#[test]
fn a_backlog_is_written_once_at_the_target_size() {
    let files = stream(1100, MB, 1);
    assert_eq!(group_lengths(&plan(&files, just_after(&files))), [500, 500, 100]);
}

#[test]
fn a_quiet_partition_ends_as_the_plain_merge_would_leave_it() {
    let files = sized(&[100, 40, 20, 5, 1, 450]);
    let finished = plan(&files, at(HOUR));
    assert_eq!(groups(&finished), groups(&BinPack::with_target(500 * MB).plan(&files, at(0))));
    assert_eq!(&*finished.groups[0].reason, "the partition has gone quiet: nothing was written for 55 minutes");
}

#[test]
fn older_than_spares_recent_files_without_making_the_partition_look_quiet() {
    let files = stream(12, MB, HOUR);
    let older_than =
        |hour| OlderThan { policy: Box::new(adaptive(8.0)), cutoff: at(hour * HOUR) }.plan(&files, just_after(&files));
    assert_eq!(groups(&older_than(9)), [Vec::from_iter(0..9)]);
    assert_left(&older_than(9), 9, "newer than older_than");
    assert!(older_than(3).groups.is_empty());
}

#[test]
fn the_rate_covers_the_last_day_and_survives_a_merge() {
    let flushes = stream(2880, 60 * KB, 60);
    let merged = [Candidate { last_written: at(48 * HOUR), ..file(2880 * 60 * KB, 0) }];
    let rate = |files: &[Candidate], hour| Ingestion::of(files, at(hour * HOUR)).bytes_per_second.round();
    assert_eq!([48, 60, 73].map(|hour| rate(&flushes, hour)), [1000.0, 500.0, 0.0]);
    assert_eq!([48, 60, 73].map(|hour| rate(&merged, hour)), [1000.0, 500.0, 0.0]);
}
