//! What this process has seen of a lake's tables, so that a round looks only at those that may have changed.
//! Without this cache, every table is looked at.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;

use crate::catalog::{Activity, Attachment, Bookmark, Catalog};
use crate::model::{Cancel, RequestId, Resolver, Result, Settings, SnapshotId, Table, TableId, Timestamp, Work};

/// A catalog can also change without a snapshot, as when it is mended by hand.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(3600);
const MOST_LAKES: usize = 16;

/// Calls of `run_compactor` come and go, so the process keeps it between them.
static KEPT: Mutex<Vec<TableCache>> = Mutex::new(Vec::new());

/// The tables of one lake, as of the last round.
pub(super) struct TableCache {
    lake: Attachment,
    since: Timestamp,
    bookmark: Option<Bookmark>,
    /// The date of the bookmark's latest snapshot.
    bookmark_date: Option<Timestamp>,
    pub tables: BTreeMap<TableId, CachedTable>,
    pub orphans_listed: Option<Timestamp>,
    /// A repair opens every file, so it runs once in the cache's life.
    pub has_repaired: bool,
    /// The newest request when the history was last trimmed.
    pub trimmed_at: Option<RequestId>,
}

/// The commits to a lake since the last round.
pub(super) struct LakeChanges {
    activity: Activity,
    date: Option<Timestamp>,
}

/// One table at the last look.
pub(super) struct CachedTable {
    pub table: Table,
    pub settings: Settings,
    /// No later snapshot has changed it.
    changed_at: SnapshotId,
    /// Whether it may have inlined rows that have not been counted.
    pub may_need_flush: bool,
    /// `None` until it has been planned as it is now.
    pub plan: Option<CachedPlan>,
}

/// What a table's policy found at the last look.
#[derive(Default)]
pub(super) struct CachedPlan {
    pub due: Vec<Work>,
    /// From when its policy may decide otherwise, though nothing has changed.
    pub look_again: Option<Timestamp>,
}

impl TableCache {
    /// Takes the lake's cache until `keep`. A round that runs beside this one starts with none.
    pub fn take(lake: &Attachment, now: Timestamp) -> Self {
        let mut kept = KEPT.lock();
        kept.retain(|cache| now.since(cache.since) < FORGOTTEN_AFTER);
        if let Some(place) = kept.iter().position(|cache| cache.lake == *lake) {
            return kept.remove(place);
        }
        Self {
            lake: lake.clone(),
            since: now,
            bookmark: None,
            bookmark_date: None,
            tables: BTreeMap::new(),
            orphans_listed: None,
            has_repaired: false,
            trimmed_at: None,
        }
    }

    /// Leaves it for the next round.
    pub fn keep(self) {
        let mut kept = KEPT.lock();
        kept.retain(|other| other.lake != self.lake);
        kept.insert(0, self);
        kept.truncate(MOST_LAKES);
    }

    /// The work that the latest plans found due.
    pub fn due(&self) -> impl Iterator<Item = &Work> {
        self.tables.values().flat_map(|cached| &cached.plan).flat_map(|plan| &plan.due)
    }

    /// What has happened since the last update. Ask before reading the tables.
    pub fn changes(&self, catalog: &Catalog, cancel: &Cancel) -> Result<LakeChanges> {
        let mut activity = catalog.activity_since(self.bookmark.as_ref(), cancel)?;
        let date = catalog.date_of(activity.bookmark.latest, cancel)?;
        if let Some(Bookmark { latest, .. }) = self.bookmark {
            let date_now = if latest == activity.bookmark.latest { date } else { catalog.date_of(latest, cancel)? };
            // With another date, it is a snapshot of another history, as after a restore.
            if date_now.is_some() && date_now != self.bookmark_date {
                activity.touched = None;
            }
        }
        Ok(LakeChanges { activity, date })
    }

    /// Keeps what is known of each of these tables that is still as it was, and forgets all else.
    pub fn update(&mut self, LakeChanges { activity, date }: LakeChanges, tables: Vec<Table>, resolver: &Resolver) {
        let mut before = std::mem::take(&mut self.tables);
        for table in tables {
            let id = table.id;
            let settings = resolver.of(&table);
            let is_touched = activity.touched.as_ref().is_none_or(|touched| touched.contains(&id));
            let mut cached = match before.remove(&id) {
                Some(cached) if !is_touched && cached.table == table && cached.settings == settings => cached,
                _ => CachedTable {
                    table,
                    settings,
                    changed_at: activity.bookmark.latest,
                    may_need_flush: true,
                    plan: None,
                },
            };
            // A snapshot held nothing back in a table whose last change was older.
            if activity.released.is_some_and(|released| cached.changed_at >= released) {
                cached.may_need_flush = true;
                cached.plan = None;
            }
            self.tables.insert(id, cached);
        }
        self.bookmark = Some(activity.bookmark);
        self.bookmark_date = date;
    }
}
