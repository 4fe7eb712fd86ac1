//! Tells which tables have changed since an earlier look, at a cost that depends on the new snapshots alone.

use foldhash::HashSet;

use crate::catalog::connect::Catalog;
use crate::model::{Cancel, Result, RetainedSnapshots, SnapshotId, TableId, sql};

/// The retained snapshots at one look.
#[derive(Clone, Debug, PartialEq)]
pub struct Bookmark {
    retained: RetainedSnapshots,
    pub latest: SnapshotId,
    /// How far the slowest reader of the change feed had read.
    read_until: Option<SnapshotId>,
}

/// What the snapshots tell. A table can also become due without one: by its options, its policy or the passing of time.
#[derive(Clone, Debug, PartialEq)]
pub struct Activity {
    /// For the next look.
    pub bookmark: Bookmark,
    /// The ids of all that the new snapshots have changed, views and schemas included. It is `None` where that is not
    /// known: at the first look, and when new snapshots have been expired already.
    pub touched: Option<HashSet<TableId>>,
    /// The oldest snapshot that has expired, or that a reader's pin has left. That can free files to merge and rows to
    /// drop in any table which has changed since.
    pub released: Option<SnapshotId>,
}

impl Catalog {
    /// Look before listing, so that a commit between the two is seen again the next time.
    pub fn activity_since(&self, earlier: Option<&Bookmark>, cancel: &Cancel) -> Result<Activity> {
        self.patiently(cancel, |_| {
            let bookmark = self.bookmark(cancel)?;
            let Some(earlier) = earlier else { return Ok(Activity { bookmark, touched: None, released: None }) };
            let touched = self.touched_between(earlier.latest, bookmark.latest)?;
            let expired = earlier.retained.first_expired_in(&bookmark.retained);
            let left = earlier.read_until.filter(|_| earlier.read_until != bookmark.read_until);
            Ok(Activity { bookmark, touched, released: expired.into_iter().chain(left).min() })
        })
    }

    fn bookmark(&self, cancel: &Cancel) -> Result<Bookmark> {
        let latest = self.latest_snapshot()?.id;
        let retained = RetainedSnapshots::new(self.ranges_up_to(latest)?.iter().map(|row| row.range));
        Ok(Bookmark { retained, latest, read_until: self.slowest_reader(cancel)?.map(|pin| pin.snapshot) })
    }

    fn touched_between(&self, after: SnapshotId, latest: SnapshotId) -> Result<Option<HashSet<TableId>>> {
        let mut touched = HashSet::default();
        if latest == after {
            return Ok(Some(touched));
        }
        let sql = "SELECT coalesce(changes_made, '') AS changes, count(*) AS snapshots
                   FROM {lake}.ducklake_snapshot_changes
                   WHERE snapshot_id > $1 AND snapshot_id <= $2 GROUP BY changes_made";
        let mut snapshots = 0;
        self.for_each(sql, &[after.0.into(), latest.0.into()], |row| {
            touched.extend(ids_in(row.get("changes")?));
            snapshots += row.get::<i64>("snapshots")?;
            Ok(())
        })?;
        if snapshots == latest.0 - after.0 { Ok(Some(touched)) } else { Ok(None) }
    }
}

/// The ids in a list such as `inserted_into_table:7,created_table:"main"."t"`. What is created is named, not numbered,
/// and has a change with its id as soon as it has rows.
fn ids_in(changes: &str) -> Vec<TableId> {
    sql::split(changes, ',').filter_map(|change| change.split_once(':')?.1.parse().ok().map(TableId)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_never_taken_for_an_id() {
        let changes = r#"created_table:"main"."a,altered_table:9,b",inserted_into_table:7,inline_flush:12"#;
        assert_eq!(ids_in(changes), [TableId(7), TableId(12)]);
    }
}
