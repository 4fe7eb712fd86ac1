//! Runs one round, or one after another. The rounds are told the time from here.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::dispatcher::Dispatcher;
use super::process::CompactorProcess;
use super::round::{Round, RunSummary};
use crate::catalog::Catalog;
use crate::model::{Cancel, Error, RequestId, Result, Timestamp, parallel};

/// One round, up to the point at which there is nothing left to claim.
pub fn run_once(process: &CompactorProcess, catalog: Catalog, cancel: &Cancel) -> Result<RunSummary> {
    let mut round = Round::open(process, catalog, Timestamp::now(), cancel)?;
    round.prepare(Timestamp::now())?;
    if !round.may_have_requests() {
        return round.finish(&BTreeSet::new(), Timestamp::now());
    }
    let taken = std::thread::scope(|scope| {
        let mut dispatcher = Dispatcher::new(process, scope, cancel)?;
        let mut taken = BTreeSet::new();
        loop {
            taken.extend(dispatcher.poll(true)?);
            if dispatcher.is_idle() {
                return Ok::<_, Error>(taken);
            }
            dispatcher.wait(|| false)?;
        }
    })?;
    round.finish(&taken, Timestamp::now())
}

/// Keeps going, through errors, until the signal is raised or the lake is detached. After `span` it takes no more
/// requests, and ends with those that it has.
pub fn run_for(process: &CompactorProcess, span: Duration, cancel: &Cancel) -> Result<RunSummary> {
    let stop_checking = cancel.child();
    let has_initiated = AtomicBool::new(false);
    let (taken, failures) = std::thread::scope(|scope| {
        // On a thread of its own, so that a long plan or expiry delays no heartbeat.
        let checker = parallel::spawn(scope, || keep_checking(process, &has_initiated, &stop_checking))?;
        let taken = Error::catch(|| {
            let dispatcher = Dispatcher::new(process, scope, cancel)?;
            keep_dispatching(process, dispatcher, span, &has_initiated, &stop_checking, cancel)
        });
        stop_checking.raise();
        Ok::<_, Error>((taken?, checker.join().unwrap_or_default()))
    })?;
    let mut summary =
        Round::open(process, process.open(cancel)?, Timestamp::now(), cancel)?.finish(&taken, Timestamp::now())?;
    summary.failures.extend(failures);
    Ok(summary)
}

fn keep_dispatching(
    process: &CompactorProcess,
    mut dispatcher: Dispatcher,
    span: Duration,
    has_initiated: &AtomicBool,
    stop_checking: &Cancel,
    cancel: &Cancel,
) -> Result<BTreeSet<RequestId>> {
    let start = Instant::now();
    let mut round_start = start;
    let mut taken = BTreeSet::new();
    loop {
        let accepting = start.elapsed() < span;
        if !accepting {
            stop_checking.raise();
        }
        if round_start.elapsed() >= process.settings.check_interval {
            round_start = Instant::now();
            dispatcher.begin_round();
        }
        match dispatcher.poll(accepting) {
            Ok(started) => taken.extend(started),
            Err(error) => {
                cancel.check()?;
                process.check_attached()?;
                process.warn(&error);
            }
        }
        if !accepting && dispatcher.is_idle() {
            return Ok(taken);
        }
        dispatcher.wait(|| has_initiated.swap(false, Ordering::Relaxed) || (accepting && start.elapsed() >= span))?;
    }
}

/// Gives the failures of its last whole round.
fn keep_checking(process: &CompactorProcess, has_initiated: &AtomicBool, cancel: &Cancel) -> BTreeSet<String> {
    let mut failures = BTreeSet::new();
    loop {
        let checked = Error::catch(|| {
            let mut round = Round::open(process, process.open(cancel)?, Timestamp::now(), cancel)?;
            // The cleaner does not depend on the initiator.
            let prepared = round.prepare(Timestamp::now());
            has_initiated.store(true, Ordering::Relaxed);
            let summary = round.finish(&BTreeSet::new(), Timestamp::now())?;
            prepared?;
            Ok(summary.failures)
        });
        match checked {
            Ok(found) => failures = found,
            Err(Error::Interrupted) => return failures,
            Err(error) => {
                process.warn(&error);
                failures.insert(error.to_string());
            }
        }
        if cancel.sleep(process.settings.check_interval).is_err() {
            return failures;
        }
    }
}
