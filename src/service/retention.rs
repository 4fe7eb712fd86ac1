//! When a replaced file may go. Pure: the time is passed in.

use std::time::Duration;

use crate::catalog::StoredPolicies;
use crate::model::{TableId, Timestamp};

/// DuckLake's default.
const TWO_DAYS: Duration = Duration::from_secs(2 * 24 * 3600);

#[derive(Clone, Debug, Default)]
pub struct Retention {
    pub argument: Option<Duration>,
    pub policies: StoredPolicies,
    pub delete_older_than: Option<Duration>,
}

impl Retention {
    /// Whether a file of this table, which no snapshot has needed since `freed`, may be removed.
    pub fn has_passed(&self, table: TableId, freed: Timestamp, now: Timestamp) -> bool {
        let settings = self.policies.of(table);
        // A backup of the lake needs every table, so no table can opt out of the lake's hold.
        let held = [settings.no_cleanup, self.policies.lake.no_cleanup].contains(&Some(true));
        let retention = self.argument.or(settings.cleaner_retention).or(self.delete_older_than).unwrap_or(TWO_DAYS);
        !held && now.since(freed) >= retention
    }
}
