//! How requests move from state to state. Pure functions of a queue, which brings the time.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Claim, Error, Queue, Request, RequestId, Result, State, TableId, Timestamp, Totals, Work};

/// A request whose workers have died this often is taken to be what kills them.
const MOST_DEATHS: u64 = 3;

/// A process that takes requests.
#[derive(Clone, Debug)]
pub struct Claimant {
    pub name: String,
    pub pool: Option<String>,
    /// How long it may stay silent before it counts as dead.
    pub timeout: Duration,
}

/// Queues work, unless the same is already waiting. Either way it gives the request.
pub fn add(queue: &mut Queue, work: Work) -> Request {
    if let Some(same) = queue.requests.iter().find(|other| other.state == State::Initiated && other.work == work) {
        return same.clone();
    }
    queue.last_id.0 += 1;
    let request = Request {
        id: queue.last_id,
        work,
        state: State::Initiated,
        claim: None,
        lease: Timestamp::default(),
        takeovers: 0,
        queued: queue.now,
        ended: None,
        cleaned: None,
        totals: Totals::default(),
        error: None,
    };
    queue.requests.push(request.clone());
    request
}

pub fn abort(queue: &mut Queue, id: RequestId) -> Result<Request> {
    let request = queue.requests.iter_mut().find(|request| request.id == id).ok_or_else(|| unknown(id))?;
    if !request.state.is_open() {
        let state = request.state.name();
        return Err(Error::argument("id", format!("request {id} has already ended: its state is '{state}'")));
    }
    (request.state, request.ended) = (State::Aborted, Some(queue.now));
    Ok(request.clone())
}

pub fn unknown(id: RequestId) -> Error {
    Error::argument("id", format!("there is no request {id}; show_compactions lists them"))
}

/// Puts the requests of dead workers back in the queue, or fails them, and gives them.
pub fn reclaim(queue: &mut Queue) -> Vec<Request> {
    let now = queue.now;
    let dead = queue.requests.iter_mut().filter(|request| request.state == State::Working && request.lease < now);
    dead.map(|request| {
        request.takeovers += 1;
        request.state = State::Initiated;
        if request.takeovers >= MOST_DEATHS {
            request.error = Some(format!("{MOST_DEATHS} workers in a row stopped sending heartbeats while on it"));
            (request.state, request.ended) = (State::Failed, Some(now));
        }
        request.clone()
    })
    .collect()
}

/// Takes the oldest request of the claimant's pool whose files no other worker is on.
pub fn claim(queue: &mut Queue, claimant: &Claimant) -> Option<(Claim, Work)> {
    let working: Vec<_> = queue.requests.iter().filter(|request| request.state == State::Working).collect();
    let place = queue.requests.iter().position(|request| {
        request.state == State::Initiated
            && pool(&request.work.pool) == pool(&claimant.pool)
            && !working.iter().any(|other| other.work.overlaps(&request.work))
    })?;
    let request = &mut queue.requests[place];
    let claim = Claim { request: request.id, worker: claimant.name.clone(), since: queue.now };
    (request.state, request.lease) = (State::Working, queue.now.plus(claimant.timeout));
    request.claim = Some(claim.clone());
    Some((claim, request.work.clone()))
}

/// As in Hive, no pool is the one named `default`.
fn pool(name: &Option<String>) -> &str {
    name.as_deref().unwrap_or("default")
}

/// Brings the initiator's waiting requests in line with the policies, and gives those that it withdrew. `pools` has
/// the tables that it may still queue, and is newer than the requests up to `last`.
pub fn revise(queue: &mut Queue, last: RequestId, pools: &BTreeMap<TableId, Option<String>>) -> Vec<Request> {
    let (now, mut withdrawn) = (queue.now, Vec::new());
    for request in queue
        .requests
        .iter_mut()
        .filter(|request| request.id <= last && request.state == State::Initiated && request.work.due.is_some())
    {
        if let Some(pool) = pools.get(&request.work.table) {
            request.work.pool.clone_from(pool);
        } else {
            (request.state, request.ended) = (State::Aborted, Some(now));
            request.error = Some("the table was dropped, or its compaction was turned off".into());
            withdrawn.push(request.clone());
        }
    }
    withdrawn
}

/// Says whether the claim still holds. To spare the catalog, the lease moves only once a quarter of it has passed.
pub fn heartbeat(queue: &mut Queue, claim: &Claim, timeout: Duration) -> bool {
    let now = queue.now;
    let Some(request) = held(queue, claim) else { return false };
    if request.lease.since(now) <= timeout - timeout / 4 {
        request.lease = now.plus(timeout);
    }
    true
}

/// Records how the work ended, if the claim still holds. Interrupted work goes back in the queue.
pub fn finish(queue: &mut Queue, claim: &Claim, result: &Result<()>) -> Option<Request> {
    let now = queue.now;
    let request = held(queue, claim)?;
    match result {
        Err(Error::Interrupted) => (request.state, request.claim) = (State::Initiated, None),
        Err(error) => (request.state, request.error) = (State::Failed, Some(error.to_string())),
        Ok(()) if request.totals.freed > 0 => request.state = State::ReadyForCleaning,
        Ok(()) => request.state = State::Succeeded,
    }
    request.ended = (!request.state.is_open()).then_some(now);
    Some(request.clone())
}

fn held<'a>(queue: &'a mut Queue, claim: &Claim) -> Option<&'a mut Request> {
    queue.requests.iter_mut().find(|request| request.is_held_by(claim))
}
