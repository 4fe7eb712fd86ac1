//! Points in time, passed in wherever they decide anything.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use chrono::DateTime;
use serde::{Deserialize, Serialize};

/// Microseconds since 1970, UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// The end of the year 9999, which every catalog database can read.
    pub const LATEST: Self = Self(253_402_300_799_000_000);

    pub fn now() -> Self {
        Self::default().plus(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
    }

    /// Zero where `earlier` is in fact later: writers' clocks differ.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }

    pub fn plus(self, span: Duration) -> Self {
        Self(self.0.saturating_add(micros(span)))
    }

    pub fn minus(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(micros(span)))
    }
}

/// As SQL reads a `TIMESTAMPTZ`. A time before 1970 or after `LATEST` is shown as that limit.
impl std::fmt::Display for Timestamp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let time = DateTime::from_timestamp_micros(self.0.clamp(0, Self::LATEST.0)).unwrap_or_default();
        write!(f, "{}+00", time.naive_utc())
    }
}

fn micros(span: Duration) -> i64 {
    i64::try_from(span.as_micros()).unwrap_or(i64::MAX)
}
