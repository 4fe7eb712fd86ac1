//! What the history of requests decides: when the initiator holds back, and what is forgotten. Pure functions.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Queue, Request, RequestId, State, TableId, Timestamp, Work};

/// The pause after a second failure in a row, or after an abort. It doubles with each further failure.
const FIRST_PAUSE: Duration = Duration::from_secs(5 * 60);
const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 3600);
/// Ended requests that are kept for each table and state.
const KEPT: usize = 100;
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// Whether the initiator may queue this work: no open request will do it, and it has not just failed or been aborted.
pub fn admits(queue: &Queue, work: &Work) -> bool {
    if queue.requests.iter().any(|request| request.state.is_open() && covers(&request.work, work)) {
        return false;
    }
    let unsuccessful: Vec<_> =
        related(queue, work).take_while(|request| matches!(request.state, State::Failed | State::Aborted)).collect();
    pause_after_failures(&unsuccessful, work).max(pause_after_abort(&unsuccessful, work)) <= queue.now
}

/// Whether such work has been queued after a request. A plan that is older than that may be for the same files.
pub fn has_news(queue: &Queue, after: RequestId, work: &Work) -> bool {
    queue.requests.iter().any(|request| request.id > after && covers(&request.work, work))
}

/// The initiator's requests do all that is due, whichever kind it found.
fn covers(queued: &Work, work: &Work) -> bool {
    (queued.due.is_some() || queued.kind == work.kind) && queued.overlaps(work)
}

/// The error of the newest request for such work, if that has failed.
pub fn last_error<'a>(queue: &'a Queue, work: &Work) -> Option<&'a str> {
    let newest = related(queue, work).next()?;
    if newest.state == State::Failed { newest.error.as_deref() } else { None }
}

/// Newest first.
fn related<'a>(queue: &'a Queue, work: &Work) -> impl Iterator<Item = &'a Request> {
    queue.requests.iter().rev().filter(|request| request.work.kind == work.kind && request.work.overlaps(work))
}

/// When the pause ends. The requests come newest first.
fn pause_after_failures(unsuccessful: &[&Request], work: &Work) -> Timestamp {
    let failures: Vec<_> = unsuccessful.iter().filter(|request| request.state == State::Failed).collect();
    // A single failure may have been bad luck.
    let [newest, _, earlier @ ..] = failures.as_slice() else { return Timestamp::default() };
    // A bad file fails every request that meets it. It must not hold back the files that are written after it.
    if newest.failed_on_files && work.newest_write > newest.work.newest_write {
        return Timestamp::default();
    }
    let pause = FIRST_PAUSE.saturating_mul(1 << earlier.len().min(16)).min(LONGEST_PAUSE);
    newest.ended.unwrap_or_default().plus(pause)
}

/// When the pause ends. Only the abort of one of the initiator's own requests asks it to hold back.
fn pause_after_abort(unsuccessful: &[&Request], work: &Work) -> Timestamp {
    let aborted = unsuccessful.iter().find(|request| request.state == State::Aborted && request.work.due.is_some());
    match aborted {
        // One with an error was not aborted by a user, and says nothing against the files that are written after it.
        Some(request) if request.error.is_some() && work.newest_write > request.work.newest_write => {
            Timestamp::default()
        }
        Some(request) => request.ended.unwrap_or_default().plus(FIRST_PAUSE),
        None => Timestamp::default(),
    }
}

/// Forgets old requests for which nothing is left to do. All dropped tables count as one, or a lake whose tables are
/// replaced again and again would have a history without bound.
pub fn trim(queue: &mut Queue, is_live: impl Fn(TableId) -> bool) {
    let mut counts = BTreeMap::<(Option<TableId>, State), usize>::new();
    let mut kept = Vec::new();
    for request in std::mem::take(&mut queue.requests).into_iter().rev() {
        let live_table = Some(request.work.table).filter(|&table| is_live(table));
        let count = counts.entry((live_table, request.state)).or_default();
        *count += 1;
        let is_kept = match request.cleaned.or(request.ended) {
            Some(done) if request.state != State::ReadyForCleaning => {
                *count <= KEPT && queue.now.since(done) <= KEPT_FOR
            }
            _ => true,
        };
        if is_kept {
            kept.push(request);
        }
    }
    kept.reverse();
    queue.requests = kept;
}
