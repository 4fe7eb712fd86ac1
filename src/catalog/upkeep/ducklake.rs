//! Calls of DuckLake's own functions. They run in transactions of DuckLake's, and so outside ours.

use std::time::{Duration, Instant};

use crate::catalog::{Catalog, classify};
use crate::model::{Cancel, Error, Result};

/// How long a call is repeated while other transactions get in its way.
const PATIENCE: Duration = Duration::from_secs(30);

impl Catalog {
    pub fn require_ducklake(&self, purpose: &str) -> Result<()> {
        if self.lake.through_ducklake {
            return Ok(());
        }
        let name = &self.lake.name;
        Err(Error::Lake(format!("'{name}' is attached as a plain database; to {purpose}, attach it as a DuckLake")))
    }

    /// Removes files from storage. One that is gone already is no error.
    pub fn remove_files(&self, paths: &[&str], cancel: &Cancel) -> Result<()> {
        self.require_ducklake("remove files")?;
        let removed = repeat_lost_races(PATIENCE, cancel, || self.remove_through_ducklake(paths));
        if removed.is_err() {
            // Left as due, the files would fail each later removal too, or go in spite of `no_cleanup`.
            self.patiently(&Cancel::default(), |_| self.withdraw_from_removal(paths))?;
        }
        removed
    }
}

/// DuckLake puts advice on its own retries before the cause of a failed commit. That advice does not apply to us.
fn as_lost_race(error: Error) -> Error {
    let Error::Database(message) = &error else { return error };
    let after_advice = message.split_once(". Consider increasing").and_then(|(_, advice)| advice.split_once('\n'));
    classify(after_advice.map_or_else(|| error.clone(), |(_, cause)| Error::Database(cause.into())))
}

fn repeat_lost_races<T>(patience: Duration, cancel: &Cancel, call: impl Fn() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match call().map_err(as_lost_race) {
            Err(Error::Busy { .. }) if start.elapsed() < patience => {
                cancel.sleep(Duration::from_millis(fastrand::u64(5..100)))?;
            }
            result => return result,
        }
    }
}
