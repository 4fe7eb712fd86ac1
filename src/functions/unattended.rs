//! The arguments that `run_compactor` and `start_compactor` share.

use std::time::Duration;

use super::{arguments, compaction};
use crate::host::{Call, Columns, Type};
use crate::model::{Error, Result};
use crate::rewrite::Limits;
use crate::service::{Service, Settings};

const SETTINGS: [&str; 7] =
    ["workers", "check_interval", "worker_timeout", "cleaner_retention", "pool", "initiator", "cleaner"];
const MOST_WORKERS: f64 = 64.0;
const CHECK_INTERVAL: Duration = Duration::from_secs(60);
/// By default a worker may be silent for five checks, within these bounds.
const WORKER_TIMEOUTS: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(60)];

/// The result of `start_compactor` and `stop_compactor`.
pub const STATUS: Columns = &[("worker", Type::Text), ("status", Type::Text)];

pub fn named(own: &[&'static str]) -> Vec<&'static str> {
    [&SETTINGS[..], &compaction::EXECUTION, own].concat()
}

pub fn service(call: &Call) -> Result<Service> {
    let workers = arguments::optional::<f64>(call, "workers")?.unwrap_or(1.0);
    if !(0.0..=MOST_WORKERS).contains(&workers) || workers.fract() != 0.0 {
        return Err(Error::argument("workers", format!("it must be a whole number from 0 to {MOST_WORKERS}")));
    }
    let check_interval = period(call, "check_interval")?.unwrap_or(CHECK_INTERVAL);
    let worker_timeout = period(call, "worker_timeout")?
        .unwrap_or(check_interval.saturating_mul(5).clamp(WORKER_TIMEOUTS[0], WORKER_TIMEOUTS[1]));
    if worker_timeout < Duration::from_secs(1) {
        return Err(Error::argument("worker_timeout", "it must be at least a second"));
    }
    let settings = Settings {
        workers: workers as usize,
        check_interval,
        worker_timeout,
        cleaner_retention: arguments::span(call, "cleaner_retention")?,
        pool: pool(call)?,
        initiator: arguments::optional(call, "initiator")?.unwrap_or(true),
        cleaner: arguments::optional(call, "cleaner")?.unwrap_or(true),
    };
    let (mut options, shares) = (compaction::options(call)?, settings.workers.max(1));
    options.limits = Limits::new(options.limits.threads.div_ceil(shares), options.limits.memory / shares as u64);
    Service::new(call.connect()?, arguments::lake(call)?, settings, options, &call.cancel)
}

/// An interval above zero.
pub fn period(call: &Call, name: &str) -> Result<Option<Duration>> {
    match arguments::span(call, name)? {
        Some(Duration::ZERO) => Err(Error::argument(name, "the interval must be more than zero")),
        span => Ok(span),
    }
}

pub fn pool(call: &Call) -> Result<Option<String>> {
    match arguments::optional::<String>(call, "pool")? {
        Some(pool) if pool.is_empty() => Err(Error::argument("pool", "must not be empty")),
        pool => Ok(pool),
    }
}
