use std::time::Duration;

use lake_compactor::model::{TableId, Timestamp};
use lake_compactor::service::retention::Retention;

use crate::requests::{DAY, INSTANT};

const TABLE: TableId = TableId(1);
const FREED: Timestamp = Timestamp(1_000_000);

#[track_caller]
fn assert_lasts(retention: &Retention, span: Duration) {
    assert!(!retention.has_passed(TABLE, FREED, FREED.plus(span - INSTANT)));
    assert!(retention.has_passed(TABLE, FREED, FREED.plus(span)));
}

#[test]
fn each_source_of_the_retention_overrides_the_one_before() {
    let mut retention = Retention::default();
    assert_lasts(&retention, 2 * DAY);
    retention.delete_older_than = Some(3 * DAY);
    assert_lasts(&retention, 3 * DAY);
    retention.policies.lake.cleaner_retention = Some(DAY);
    retention.policies.entry(Some(TableId(2))).cleaner_retention = Some(9 * DAY);
    assert_lasts(&retention, DAY);
    retention.policies.entry(Some(TABLE)).cleaner_retention = Some(5 * DAY);
    assert_lasts(&retention, 5 * DAY);
    retention.argument = Some(4 * DAY);
    assert_lasts(&retention, 4 * DAY);
}

#[test]
fn no_cleanup_holds_its_table_and_the_lakes_holds_all() {
    let mut retention = Retention { argument: Some(Duration::ZERO), ..Retention::default() };
    let cleaned = |retention: &Retention| [1, 2].map(|id| retention.has_passed(TableId(id), FREED, FREED.plus(DAY)));
    retention.policies.entry(Some(TABLE)).no_cleanup = Some(true);
    assert_eq!(cleaned(&retention), [false, true]);
    retention.policies.entry(Some(TABLE)).no_cleanup = Some(false);
    assert_eq!(cleaned(&retention), [true, true]);
    retention.policies.lake.no_cleanup = Some(true);
    assert_eq!(cleaned(&retention), [false, false]);
}
