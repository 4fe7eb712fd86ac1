//! Runs one round, or one after another.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::dispatcher::Dispatcher;
use super::member::Member;
use super::round::{Round, RunSummary};
use crate::catalog::Catalog;
use crate::model::{Cancel, Error, RequestId, Result, parallel};

/// One round, up to the point at which there is nothing left to claim.
pub fn run_once(member: &Member, catalog: Catalog, cancel: &Cancel) -> Result<RunSummary> {
    let mut round = Round::open(member, catalog, cancel)?;
    round.prepare()?;
    if !round.may_have_requests() {
        return round.finish(&BTreeSet::new());
    }
    let taken = std::thread::scope(|scope| {
        let mut dispatcher = Dispatcher::new(member, scope, cancel)?;
        let mut taken = BTreeSet::new();
        loop {
            taken.extend(dispatcher.poll(true)?);
            if dispatcher.is_idle() {
                return Ok::<_, Error>(taken);
            }
            dispatcher.wait(|| false)?;
        }
    })?;
    round.finish(&taken)
}

/// Keeps going, through errors, until the signal is raised or the lake is detached. After `span` it takes no more
/// requests, and ends with those that it has.
pub fn run_for(member: &Member, span: Duration, cancel: &Cancel) -> Result<RunSummary> {
    let stop_checking = cancel.child();
    let has_initiated = AtomicBool::new(false);
    let (taken, failures) = std::thread::scope(|scope| {
        // On a thread of its own, so that a long plan or expiry delays no heartbeat.
        let checker = parallel::spawn(scope, || keep_checking(member, &has_initiated, &stop_checking))?;
        let taken = Error::catch(|| {
            let dispatcher = Dispatcher::new(member, scope, cancel)?;
            keep_dispatching(member, dispatcher, span, &has_initiated, &stop_checking, cancel)
        });
        stop_checking.raise();
        Ok::<_, Error>((taken?, checker.join().unwrap_or_default()))
    })?;
    let mut summary = Round::open(member, member.open(cancel)?, cancel)?.finish(&taken)?;
    summary.failures.extend(failures);
    Ok(summary)
}

fn keep_dispatching(
    member: &Member,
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
        if round_start.elapsed() >= member.settings.check_interval {
            round_start = Instant::now();
            dispatcher.begin_round();
        }
        match dispatcher.poll(accepting) {
            Ok(started) => taken.extend(started),
            Err(error) => {
                cancel.check()?;
                member.check_attached()?;
                member.warn(&error);
            }
        }
        if !accepting && dispatcher.is_idle() {
            return Ok(taken);
        }
        dispatcher.wait(|| has_initiated.swap(false, Ordering::Relaxed) || (accepting && start.elapsed() >= span))?;
    }
}

/// Gives the failures of its last whole round.
fn keep_checking(member: &Member, has_initiated: &AtomicBool, cancel: &Cancel) -> BTreeSet<String> {
    let mut failures = BTreeSet::new();
    loop {
        let checked = Error::catch(|| {
            let mut round = Round::open(member, member.open(cancel)?, cancel)?;
            // The cleaner does not depend on the initiator.
            let prepared = round.prepare();
            has_initiated.store(true, Ordering::Relaxed);
            let summary = round.finish(&BTreeSet::new())?;
            prepared?;
            Ok(summary.failures)
        });
        match checked {
            Ok(found) => failures = found,
            Err(Error::Interrupted) => return failures,
            Err(error) => {
                member.warn(&error);
                failures.insert(error.to_string());
            }
        }
        if cancel.sleep(member.settings.check_interval).is_err() {
            return failures;
        }
    }
}
