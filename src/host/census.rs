//! Counts our connections to each database, to tell when they are the only ones that keep it open.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::Connection;
use crate::model::Result;

#[derive(Clone, Copy, Default, PartialEq)]
struct Tally {
    opened: u64,
    closed: u64,
}

static TALLIES: Mutex<BTreeMap<usize, Tally>> = Mutex::new(BTreeMap::new());

/// Made after its connection opens and dropped before it closes, so that the count is never too high.
pub(super) struct Counted(usize);

impl Counted {
    pub fn new(database: usize) -> Self {
        TALLIES.lock().entry(database).or_default().opened += 1;
        Self(database)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        let mut tallies = TALLIES.lock();
        let tally = tallies.entry(self.0).or_default();
        tally.closed += 1;
        if tally.closed == tally.opened {
            tallies.remove(&self.0);
        }
    }
}

impl Connection {
    /// Whether every connection to the database is this extension's. While ours come and go, it may say no.
    pub fn is_abandoned(&self) -> Result<bool> {
        let tally = || TALLIES.lock().get(&self.database_id()).copied().unwrap_or_default();
        let before = tally();
        let all = self.query("FROM system.main.duckdb_connection_count()", &[], |mut row| row.next::<u64>())?;
        Ok(tally() == before && all == [before.opened - before.closed])
    }
}
