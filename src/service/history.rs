//! What the history of requests decides: when the initiator holds back, and what is forgotten. Pure functions.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Queue, Request, RequestId, State, Timestamp, Work};

/// The pause after a second failure in a row, or after an abort. It doubles with each further failure.
const FIRST_PAUSE: Duration = Duration::from_secs(5 * 60);
const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 3600);
/// Ended requests that are kept for each table and state.
const KEPT: usize = 100;
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// Whether the initiator may queue this work: the same is not open, and has not just failed or been aborted.
pub fn admits(queue: &Queue, work: &Work) -> bool {
    let related: Vec<_> = related(queue, work).collect();
    related.iter().all(|request| !request.state.is_open()) && paused_until(&related) <= queue.now
}

/// Whether such work has been queued after a request. A plan that is older than that may be for the same files.
pub fn has_news(queue: &Queue, after: RequestId, work: &Work) -> bool {
    related(queue, work).any(|request| request.id > after)
}

fn related<'a>(queue: &'a Queue, work: &Work) -> impl Iterator<Item = &'a Request> {
    queue.requests.iter().rev().filter(|request| request.work.kind == work.kind && request.work.overlaps(work))
}

/// The requests come newest first.
fn paused_until(requests: &[&Request]) -> Timestamp {
    let unsuccessful =
        || requests.iter().take_while(|request| [State::Failed, State::Aborted].contains(&request.state));
    let failures: Vec<_> = unsuccessful().filter(|request| request.state == State::Failed).collect();
    // A single failure may have been bad luck.
    let failed = failures.len().checked_sub(2).map(|doublings| {
        let pause = FIRST_PAUSE.saturating_mul(1 << doublings.min(16)).min(LONGEST_PAUSE);
        failures[0].ended.unwrap_or_default().plus(pause)
    });
    let aborted = unsuccessful().find(|request| request.state == State::Aborted && request.work.due.is_some());
    failed.max(aborted.and_then(|request| request.ended).map(|ended| ended.plus(FIRST_PAUSE))).unwrap_or_default()
}

/// Forgets old requests for which nothing is left to do.
pub fn trim(queue: &mut Queue) {
    let (now, mut newer) = (queue.now, BTreeMap::<_, usize>::new());
    queue.requests.reverse();
    queue.requests.retain(|request| {
        let count = newer.entry((request.work.table, request.state)).or_default();
        *count += 1;
        let done = request.cleaned.or(request.ended).filter(|_| request.state != State::ReadyForCleaning);
        done.is_none_or(|done| *count <= KEPT && now.since(done) <= KEPT_FOR)
    });
    queue.requests.reverse();
}
