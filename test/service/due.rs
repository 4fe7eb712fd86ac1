use lake_compactor::model::size::MB;
use lake_compactor::model::{Candidate, Kind, PolicySettings, Table, Timestamp};
use lake_compactor::policy::Policy;
use lake_compactor::service::policies::Due;

use crate::requests::{DAY, MINUTE};

/// Files of 5 MB, one a minute, and the time of the last.
fn stream(count: u32) -> (Vec<Candidate>, Timestamp) {
    let at = |number| Timestamp::default().plus(number * MINUTE);
    let file = |number| Candidate {
        size: 5 * MB,
        weight: 5 * MB,
        rows: 100,
        first_written: at(number),
        last_written: at(number),
        ..Candidate::default()
    };
    ((1..=count).map(file).collect(), at(count))
}

fn due(files: &[Candidate], now: Timestamp, small_file_threshold: Option<u64>) -> Vec<Kind> {
    let settings = PolicySettings { small_file_threshold, ..PolicySettings::default() };
    let plan = Due::new(&Table::default(), &settings, None).unwrap().plan(files, now);
    plan.groups.iter().map(|group| group.kind).collect()
}

#[test]
fn the_threshold_starts_a_merge_that_the_policy_would_put_off() {
    let (files, now) = stream(3);
    assert_eq!(due(&files, now, None), []);
    assert_eq!(due(&files, now, Some(3)), [Kind::Minor]);
}

#[test]
fn under_the_threshold_only_deletes_are_due() {
    let (mut files, last) = stream(3);
    let now = last.plus(30 * DAY);
    assert_eq!(due(&files, now, None), [Kind::Minor]);
    assert_eq!(due(&files, now, Some(4)), []);
    files[0].deleted = 50;
    assert_eq!(due(&files, now, Some(4)), [Kind::Major]);
}
