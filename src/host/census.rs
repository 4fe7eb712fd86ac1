//! Counts our connections to each database, to tell when they are the only ones that keep it open.

use std::collections::BTreeMap;

use parking_lot::Mutex;

/// Two equal counts mean that no connection of ours was opened or closed between them.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Census {
    opened: u64,
    closed: u64,
}

static BY_DATABASE: Mutex<BTreeMap<usize, Census>> = Mutex::new(BTreeMap::new());

impl Census {
    pub fn of(database: usize) -> Self {
        BY_DATABASE.lock().get(&database).copied().unwrap_or_default()
    }

    pub fn still_open(self) -> u64 {
        self.opened - self.closed
    }
}

/// Made after its connection opens and dropped before it closes, so that the count is never too high.
pub(super) struct Counted {
    database: usize,
}

impl Counted {
    pub fn new(database: usize) -> Self {
        BY_DATABASE.lock().entry(database).or_default().opened += 1;
        Self { database }
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        let mut by_database = BY_DATABASE.lock();
        let census = by_database.entry(self.database).or_default();
        census.closed += 1;
        if census.still_open() == 0 {
            by_database.remove(&self.database);
        }
    }
}
