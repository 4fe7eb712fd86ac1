//! The arguments that `run_compactor` and `start_compactor` share.

use std::time::Duration;

use super::{arguments, compaction};
use crate::host::{Call, Columns, Type};
use crate::model::{Error, Result};
use crate::rewrite::Limits;
use crate::service::Settings;

const SETTINGS: [&str; 7] =
    ["workers", "check_interval", "worker_timeout", "cleaner_retention", "pool", "initiator", "cleaner"];
const MOST_WORKERS: f64 = 64.0;
const CHECK_INTERVAL: Duration = Duration::from_secs(60);
/// By default a worker may be silent for five checks, within these bounds.
const SHORTEST_DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// The result of `start_compactor` and `stop_compactor`.
pub const STATUS: Columns = &[("worker", Type::Text), ("status", Type::Text)];

pub fn named(own: &[&'static str]) -> Vec<&'static str> {
    [&SETTINGS[..], &compaction::EXECUTION, &compaction::BUDGET, own].concat()
}

pub fn settings(call: &Call) -> Result<Settings> {
    let workers = workers(call)?;
    let check_interval = period(call, "check_interval")?.unwrap_or(CHECK_INTERVAL);
    let mut options = compaction::options(call)?;
    let shares = workers.max(1);
    options.limits = Limits::new(options.limits.threads.div_ceil(shares), options.limits.memory / shares as u64);
    let settings = Settings {
        workers,
        check_interval,
        worker_timeout: worker_timeout(call, check_interval)?,
        cleaner_retention: arguments::span(call, "cleaner_retention")?,
        pool: pool(call)?,
        initiator: arguments::optional(call, "initiator")?.unwrap_or(true),
        cleaner: arguments::optional(call, "cleaner")?.unwrap_or(true),
        check_pages: arguments::optional(call, "check_pages")?,
        keep_imported_files: arguments::optional(call, "keep_imported_files")?,
        budget: compaction::budget(call)?,
        options,
    };
    compaction::log_warnings(call)?;
    Ok(settings)
}

fn workers(call: &Call) -> Result<usize> {
    let workers = arguments::optional::<f64>(call, "workers")?.unwrap_or(1.0);
    if !(0.0..=MOST_WORKERS).contains(&workers) || workers.fract() != 0.0 {
        return Err(Error::argument("workers", format!("it must be a whole number from 0 to {MOST_WORKERS}")));
    }
    Ok(workers as usize)
}

fn worker_timeout(call: &Call, check_interval: Duration) -> Result<Duration> {
    match period(call, "worker_timeout")? {
        None => Ok(check_interval.saturating_mul(5).clamp(SHORTEST_DEFAULT_TIMEOUT, LONGEST_DEFAULT_TIMEOUT)),
        Some(timeout) if timeout < Duration::from_secs(1) => {
            Err(Error::argument("worker_timeout", "it must be at least a second"))
        }
        Some(timeout) => Ok(timeout),
    }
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
