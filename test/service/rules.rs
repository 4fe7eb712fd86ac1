use std::time::Duration;

use lake_compactor::model::{PolicyOwner, Stated, TableId, Timestamp};
use lake_compactor::upkeep::{Caller, Rules};

use crate::requests::DAY;

const TABLE: TableId = TableId(1);
const HOUR: Duration = Duration::from_secs(3600);

fn unattended() -> Rules {
    Rules { caller: Caller::Unattended, ..Rules::default() }
}

fn stored(rules: &mut Rules, table: Option<TableId>) -> &mut Stated {
    rules.resolver.stored.by_owner.entry(PolicyOwner::from(table)).or_default()
}

#[test]
fn the_narrowest_source_of_a_retention_wins_for_both_callers() {
    assert_eq!(unattended().wait_of(Some(TABLE), true), Some(2 * DAY));
    for mut rules in [unattended(), Rules::default()] {
        let wait = |rules: &Rules| rules.wait_of(Some(TABLE), true).unwrap();
        stored(&mut rules, None).delete_older_than = Some(6 * DAY);
        assert_eq!(wait(&rules), 6 * DAY);
        stored(&mut rules, None).cleaner_retention = Some(DAY);
        stored(&mut rules, Some(TableId(2))).cleaner_retention = Some(HOUR);
        assert_eq!((wait(&rules), rules.shortest_wait()), (DAY, Some(HOUR)));
        stored(&mut rules, Some(TABLE)).delete_older_than = Some(3 * DAY);
        assert_eq!(wait(&rules), 3 * DAY);
        stored(&mut rules, Some(TABLE)).cleaner_retention = Some(5 * DAY);
        assert_eq!(wait(&rules), 5 * DAY);
        rules.resolver.arguments.delete_older_than = Some(4 * DAY);
        assert_eq!(wait(&rules), 4 * DAY);
    }
}

#[test]
fn no_cleanup_holds_its_table_and_the_lakes_holds_all() {
    let mut rules = Rules::default();
    let held = |rules: &Rules| [1, 2].map(|id| rules.is_held(&rules.resolver.stored, Some(TableId(id))));
    stored(&mut rules, Some(TABLE)).no_cleanup = Some(true);
    assert_eq!(held(&rules), [true, false]);
    stored(&mut rules, Some(TABLE)).no_cleanup = Some(false);
    assert_eq!(held(&rules), [false, false]);
    stored(&mut rules, None).no_cleanup = Some(true);
    rules.resolver.arguments.no_cleanup = Some(false);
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
    rules.resolver.options.expire_older_than = Some(3 * DAY);
    assert_eq!(rules.snapshot_age(), Some(3 * DAY));
    stored(&mut rules, None).expire_older_than = Some(2 * DAY);
    assert_eq!(rules.snapshot_age(), Some(2 * DAY));
    rules.resolver.arguments.expire_older_than = Some(Duration::ZERO);
    rules.resolver.arguments.orphans_older_than = Some(Duration::ZERO);
    assert_eq!([rules.snapshot_age(), rules.orphan_age()], [Some(HOUR); 2]);
}

#[test]
fn only_the_stored_policy_turns_on_a_step_of_the_compactor() {
    let mut rules = unattended();
    assert_eq!([rules.snapshot_age(), rules.orphan_age(), rules.wait_of(Some(TABLE), false)], [None; 3]);
    assert_eq!(rules.flush_threshold(TABLE), None);
    stored(&mut rules, None).expire_older_than = Some(DAY);
    assert_eq!((rules.snapshot_age(), rules.flush_threshold(TABLE)), (Some(DAY), Some(100)));
}

#[test]
fn a_compactor_looks_for_orphans_hourly_or_as_often_as_one_can_come_of_age() {
    let mut rules = unattended();
    let start = Timestamp::default();
    let looks_after = |rules: &Rules, span| rules.is_time_for_orphans(Some(start), start.plus(span));
    assert!(!rules.is_time_for_orphans(None, start));
    stored(&mut rules, None).orphans_older_than = Some(DAY);
    assert!(rules.is_time_for_orphans(None, start));
    assert_eq!([HOUR / 2, HOUR].map(|span| looks_after(&rules, span)), [false, true]);
    stored(&mut rules, None).orphans_older_than = Some(HOUR / 4);
    stored(&mut rules, None).longest_transaction = Some(HOUR / 2);
    assert_eq!([HOUR / 4, HOUR / 2].map(|span| looks_after(&rules, span)), [false, true]);
}
