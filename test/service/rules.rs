use std::time::Duration;

use lake_compactor::model::TableId;
use lake_compactor::upkeep::{Caller, Rules};

use crate::requests::DAY;

const TABLE: TableId = TableId(1);
const HOUR: Duration = Duration::from_secs(3600);

fn unattended() -> Rules {
    Rules { caller: Caller::Unattended, ..Rules::default() }
}

#[test]
fn each_source_of_the_cleaners_retention_overrides_the_one_before() {
    let mut rules = unattended();
    let wait = |rules: &Rules| rules.wait_of(Some(TABLE), true).unwrap();
    assert_eq!(wait(&rules), 2 * DAY);
    rules.lake_options.delete_older_than = Some(3 * DAY);
    assert_eq!(wait(&rules), 3 * DAY);
    rules.stored.lake.delete_older_than = Some(6 * DAY);
    assert_eq!(wait(&rules), 6 * DAY);
    rules.stored.lake.cleaner_retention = Some(DAY);
    rules.stored.entry(Some(TableId(2))).cleaner_retention = Some(HOUR);
    assert_eq!((wait(&rules), rules.shortest_wait()), (DAY, Some(HOUR)));
    rules.stored.entry(Some(TABLE)).cleaner_retention = Some(5 * DAY);
    assert_eq!(wait(&rules), 5 * DAY);
    rules.arguments.cleaner_retention = Some(4 * DAY);
    assert_eq!(wait(&rules), 4 * DAY);
}

#[test]
fn no_cleanup_holds_its_table_and_the_lakes_holds_all() {
    let mut rules = Rules::default();
    let held = |rules: &Rules| [1, 2].map(|id| rules.is_held(&rules.stored, Some(TableId(id))));
    rules.stored.entry(Some(TABLE)).no_cleanup = Some(true);
    assert_eq!(held(&rules), [true, false]);
    rules.stored.entry(Some(TABLE)).no_cleanup = Some(false);
    assert_eq!(held(&rules), [false, false]);
    rules.stored.lake.no_cleanup = Some(true);
    rules.arguments.no_cleanup = Some(false);
    assert_eq!(held(&rules), [true, true]);
}

#[test]
fn a_call_destroys_nothing_by_default() {
    let rules = Rules::default();
    assert_eq!([rules.snapshot_age(), rules.orphan_age(), rules.shortest_wait()], [None; 3]);
}

#[test]
fn an_argument_wins_over_the_policy_and_that_over_the_option_but_none_over_the_longest_transaction() {
    let mut rules = Rules::default();
    rules.lake_options.expire_older_than = Some(3 * DAY);
    assert_eq!(rules.snapshot_age(), Some(3 * DAY));
    rules.stored.lake.expire_older_than = Some(2 * DAY);
    assert_eq!(rules.snapshot_age(), Some(2 * DAY));
    rules.arguments.expire_older_than = Some(Duration::ZERO);
    rules.arguments.orphans_older_than = Some(Duration::ZERO);
    assert_eq!([rules.snapshot_age(), rules.orphan_age()], [Some(HOUR); 2]);
}

#[test]
fn only_the_stored_policy_turns_on_a_step_of_the_compactor() {
    let mut rules = unattended();
    rules.lake_options.expire_older_than = Some(DAY);
    rules.lake_options.delete_older_than = Some(DAY);
    assert_eq!([rules.snapshot_age(), rules.orphan_age(), rules.wait_of(Some(TABLE), false)], [None; 3]);
    assert_eq!(rules.flush_threshold(TABLE), None);
    rules.stored.lake.expire_older_than = Some(DAY);
    assert_eq!((rules.snapshot_age(), rules.flush_threshold(TABLE)), (Some(DAY), Some(100)));
}
