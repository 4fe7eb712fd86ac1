use lake_compactor::model::size::MB;
use lake_compactor::model::{Candidate, Kind, Stated, Timestamp};
use lake_compactor::policy::{ConfiguredPolicy, Policy, WithThreshold};

use crate::files::{HOUR, at, just_after, sized};

fn due(files: &[Candidate], now: Timestamp, small_file_threshold: Option<u64>) -> Vec<Kind> {
    let chosen =
        ConfiguredPolicy::new(&Stated { target_file_size: Some(512 * MB), ..Stated::default() }.or_defaults()).unwrap();
    let plan = WithThreshold { chosen, small_file_threshold }.plan(files, now);
    plan.groups.iter().map(|group| group.kind).collect()
}

#[test]
fn the_threshold_starts_a_merge_that_the_policy_would_put_off() {
    let files = sized(&[5; 3]);
    let now = just_after(&files);
    assert_eq!(due(&files, now, None), []);
    assert_eq!(due(&files, now, Some(3)), [Kind::Minor]);
}

#[test]
fn under_the_threshold_only_deletes_are_due() {
    let (mut files, now) = (sized(&[5; 3]), at(30 * 24 * HOUR));
    assert_eq!(due(&files, now, None), [Kind::Minor]);
    assert_eq!(due(&files, now, Some(4)), []);
    files[0].deleted = 500;
    assert_eq!(due(&files, now, Some(4)), [Kind::Major]);
}

#[test]
fn files_that_no_merge_would_take_do_not_count_towards_the_threshold() {
    let files = sized(&[120, 40, 12, 1, 1]);
    assert_eq!(due(&files, just_after(&files), Some(4)), []);
}
